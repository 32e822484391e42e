// Finds the code that a late thread ran and its peer did not, from their stack samples.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/host/thread_record.h"

namespace dprof::analysis {

struct HotCode {
  std::vector<std::string> functions;  ///< Innermost first; each is called from the next.
  std::int64_t samples = 0;            ///< In that code while late, beyond the peer's.
  std::int64_t all_samples = 0;        ///< While late.
  Nanos period_ns = 0;                 ///< Of sampling.
};

/// Null if there are too few samples in `late` to tell. `peer` may be empty.
std::optional<HotCode> find_hot_code(const ThreadRecord& own, const ThreadRecord& peer,
                                     const Stretches& late);

}  // namespace dprof::analysis
