// Widens CUDA's 32-bit correlation ids, which a busy process can wrap around within a day.
#pragma once

#include "trace/batch.h"

namespace dprof::collector {

/// Counts the wraps, so that a correlation means one call in the whole of a process's life.
class Correlations {
 public:
  /// Call before a drain adds its rows.
  void mark(const Batch& batch);
  /// Widens the correlations of the rows that were added since.
  void widen(Batch& batch);

 private:
  void follow(Correlation& correlation);
  void place(Correlation& correlation) const;

  Correlation newest_ = 0;
  std::size_t calls_ = 0;
  std::size_t operations_ = 0;
  std::size_t kernels_ = 0;
  std::size_t memory_ops_ = 0;
  std::size_t syncs_ = 0;
};

}  // namespace dprof::collector
