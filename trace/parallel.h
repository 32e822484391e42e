// Spreads independent pieces of work, such as files or ranks, over the cores that we may use.
#pragma once

#include <cstddef>
#include <functional>

namespace dprof {

/// The cores in this process's affinity mask.
unsigned usable_cores();

/// Calls `work(i)` for each i below `count`, on up to `threads` threads (0: one per usable core).
/// Rethrows the exception of the lowest i that threw.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work,
                  unsigned threads = 0);

}  // namespace dprof
