// Finds the iterations of the class `partial`: those that the capture cut, empty stubs, and those
// that lack GPU records. Each rank notes what its own iterations lack, and the class is decided
// once the ranks are joined.
#pragma once

#include <vector>

#include "analysis/iterations/host_calls.h"
#include "analysis/iterations/numbering.h"

namespace dprof::analysis {

/// The quality counter, of each rank, for the launches that the GPU left no record of.
inline constexpr const char* kLaunchesWithoutRecord = "launches_without_gpu_record";

/// Whether all but a trace of `interval` lies within the capture.
bool is_captured(const std::vector<LocalInterval>& capture, LocalInterval interval);

/// For iterations that begin where the one before ends: one that ends in a later capture has lost
/// its beginning.
void cut_at_captures(RankSummary& summary);

/// What `find_shortfalls` must know of a rank besides its summary.
struct RecordedWork {
  bool has_gpu_records = false;  ///< Anywhere in the run.
  std::vector<bool> launched;    ///< For each iteration: whether the GPU ran anything for it.
  /// When a profiler stops, it leaves the ProfilerStep that it had just opened.
  bool is_by_profiler_step = false;
};

/// Sets each HostIteration::shortfall, and counts the launches without a record in the core.
void find_shortfalls(RankSummary& summary, const HostCalls& host, const RecordedWork& work);

/// For Job::partial_iterations: those that any rank has cut or without records, and those that are
/// stubs on all of their ranks.
std::vector<int> find_partial_iterations(const Job& job, const Numbering& numbering);

}  // namespace dprof::analysis
