// Samples a host's NICs, NVLinks, NVSwitches and GPUs. One wrapper on each host runs one of these.
//
// Each source is read on a thread of its own, with all signals blocked, so a slow or hung driver
// holds up neither the caller nor the other sources.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "trace/batch.h"

namespace dprof::collector {

/// Which GPUs to sample: --gpu-metrics-devices.
struct GpuChoice {
  bool all = true;
  std::vector<std::string> listed;  ///< NVML indices or UUIDs.

  /// "all", "cuda-visible", "none" or a list such as "0,2". Throws UsageError.
  static GpuChoice parse(std::string_view text);
  bool none() const { return !all && listed.empty(); }
  bool contains(unsigned index, std::string_view uuid) const;
};

struct CounterOptions {
  bool nics = true;  ///< --nic-metrics
  GpuChoice gpus;
  /// A source that would take more than its share of a core at this period is read less often.
  Nanos period_ns = 50 * kMillisecond;
};

class CounterSampler {
 public:
  /// Returns within some 50 ms, by when the NICs have their first reading. A source that cannot be
  /// opened becomes a SourceStatus row.
  explicit CounterSampler(const CounterOptions& options);
  CounterSampler(const CounterSampler&) = delete;
  CounterSampler& operator=(const CounterSampler&) = delete;
  ~CounterSampler();

  /// Appends the ports, source statuses, samples and quality counts gathered since the last call.
  /// Does not wait. The rows belong to a process whose role is kHost.
  void poll(Batch& batch);
  /// Takes a last reading, waiting at most 500 ms for it, then polls.
  void finish(Batch& batch);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace dprof::collector
