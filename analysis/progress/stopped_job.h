// A job in which no rank finishes an iteration any more, though no operation lacks a member. It may
// wait in anything: a queue, a lock, a socket, a kernel.
#pragma once

#include <optional>
#include <vector>

#include "analysis/model/job.h"
#include "trace/run.h"

namespace dprof::analysis {

/// When a rank last got anywhere, over all windows.
struct LastProgress {
  int iterations = 0;  ///< In the window that had most.
  bool serves = false;
  LocalTime iteration_end = LocalTime::min();
  LocalTime work_end = LocalTime::min();  ///< Of a call, of GPU work or of one of a step's phases.

  void add(const RankSummary& rank);
};

/// `progress` is that of each of the job's ranks.
std::optional<Finding> find_stopped_job(const Run& run, const Job& job,
                                        const std::vector<LastProgress>& progress,
                                        Nanos timeout_ns);

/// Makes a `stall` of a hang whose ranks are compiling or writing a checkpoint.
void excuse_long_task(const Run& run, const Job& job, Finding& hang);

}  // namespace dprof::analysis
