// Where the commands that read runs get their memory. The graph and its like grow with the run, so
// past a budget their large blocks go to a temporary file.
#pragma once

#include <cstddef>

namespace dprof::launch {

/// Sets the budget, from DPROF_SPILL_ABOVE. Also makes the C library keep freed memory, so that
/// each rank's reduction reuses the last one's instead of faulting it in again, which is a third of
/// a large report's time. Not for processes that record. Throws UsageError.
void prepare_heap_for_analysis();

/// These serve `new` and `delete` in programs that are built with `programs/operators.cpp`.
void* allocate(std::size_t bytes) noexcept;
void release(void* block) noexcept;

}  // namespace dprof::launch
