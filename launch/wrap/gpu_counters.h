// --gpu-counters: has the performance counters of a rank's GPUs sampled while it runs kernels.
//
// Each GPU is sampled by a child of the wrapper, so the job's own process takes no part in it.
// Where ranks share a GPU, the first to ask gets its samples.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launch/wrap/counter_process.h"
#include "launch/wrap/host_lock.h"

namespace dprof::launch {

/// The wrapper's executable samples a GPU when it is started under this name.
constexpr std::string_view kGpuCounterProcessName = "dprof-gpu-counters";
[[noreturn]] void gpu_counter_main(const std::vector<std::string>& words);

class GpuCounters {
 public:
  explicit GpuCounters(pid_t rank) : rank_(rank) {}

  /// Learns from the rank's new `rows` which GPUs are at work, and adds their samples to them.
  void poll(Batch& rows, bool is_wanted);
  void finish(Batch& rows);

 private:
  struct Gpu {
    std::string uuid;
    HostLock lock;
    std::optional<CounterProcess> sampler{};
    bool was_wanted = false;
  };

  pid_t rank_;
  std::map<DeviceIndex, Gpu> gpus_;
};

}  // namespace dprof::launch
