// Cuts a rank's activity into rows and iterations, and measures the figures that need no other
// rank.
#pragma once

#include <map>
#include <optional>

#include "analysis/model/rank_summary.h"
#include "analysis/reduce/gpu_log.h"

namespace dprof::analysis {

struct RankActivity {
  /// Also holds, with no work, each device that is only known to be in use.
  std::map<DeviceIndex, DeviceLog> devices;
  bool uses_gpu = false;
  bool uses_mpi = false;
  bool uses_gloo = false;        ///< Its calls are recorded, and its waits count with MPI's calls.
  bool has_gpu_records = false;  ///< Anywhere in the run.
  bool is_by_profiler_step = false;
  HostCalls host;
  /// From MPI_Init to MPI_Finalize, or as far as its ranges and calls reach.
  std::optional<LocalInterval> host_span;
};

/// Fills the rows of a summary that has its iterations, calls, spans and capture intervals, and
/// finds what the iterations lack.
void measure_rows(RankActivity& activity, RankSummary& summary);

}  // namespace dprof::analysis
