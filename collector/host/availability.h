// What this host lets dprof sample, for `dprof doctor`.
#pragma once

#include <string>
#include <vector>

namespace dprof::collector {

struct Availability {
  /// As in SourceStatus: "ethernet", "infiniband", "gpu_metrics", "nvlink", "nvswitch",
  /// "cpu_samples" or "thread_states".
  std::string source;
  bool available = false;
  std::string detail;  ///< What was found, or why nothing was.
  std::string remedy;  ///< "" if there is nothing to do, as for hardware that is not there.
};

/// Opens each source as a run would. May take a few seconds on a host with GPUs.
std::vector<Availability> check_host_sources();
/// Takes a short burst of the first GPU's performance counters, with this CUPTI.
Availability check_gpu_counters(const std::string& cupti_path);

}  // namespace dprof::collector
