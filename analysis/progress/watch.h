// Why a job stopped: ranks that never entered an operation, and ranks that disagree about one.
#pragma once

#include <vector>

#include "analysis/model/options.h"
#include "analysis/progress/stopped_job.h"
#include "analysis/windows/windows.h"

namespace dprof::analysis {

class ProgressWatch {
 public:
  /// The newest window's.
  void add(const Job& job);
  /// The `hang`, `stall` and `mismatch` findings.
  std::vector<Finding> finish(Windows& windows, const Options& options);

 private:
  std::size_t windows_ = 0;
  std::map<CommunicatorId, Finding> mismatches_;
  // For each rank.
  std::vector<LastSeen> last_seen_;
  std::vector<LastProgress> progress_;
  std::vector<std::size_t> last_window_with_calls_;
};

/// Options::hang_timeout_ns, or its default for iterations of this length.
Nanos hang_timeout(const Options& options, std::optional<Nanos> median_iteration_ns);

}  // namespace dprof::analysis
