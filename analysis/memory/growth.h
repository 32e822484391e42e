// Tells memory that leaks from memory that warms up, varies, or is freed now and then.
#pragma once

#include <optional>
#include <vector>

#include "analysis/model/gpu_memory.h"

namespace dprof::analysis {

/// One device's iterations in a bounded number of equal bins.
class MemoryCourse {
 public:
  /// Iterations come in order.
  void add(int iteration, const MemoryUse& use);
  const std::vector<MemoryBin>& bins() const { return bins_; }
  /// Null unless it grows fast enough to matter. `capacity_bytes` is what it can grow to.
  std::optional<MemoryGrowth> growth(std::optional<std::int64_t> capacity_bytes) const;

 private:
  std::vector<MemoryBin> bins_;
  int bin_iterations_ = 1;
  int in_last_bin_ = 0;
};

}  // namespace dprof::analysis
