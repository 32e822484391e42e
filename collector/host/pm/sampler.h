// Samples one GPU's performance counters in bursts, from outside the job.
//
// The counters cover the whole GPU, so this needs no CUDA context, and nothing is replayed or
// serialised. Between bursts it holds nothing on the GPU.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "collector/host/pm/metric_set.h"

namespace dprof::collector::pm {

constexpr Nanos kLongestBurst = 250 * kMillisecond;

class Sampler {
 public:
  /// Of the first GPU that CUDA shows to this process. Throws Unavailable.
  explicit Sampler(const std::string& cupti_path);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;

  const std::string& chip() const { return chip_; }
  /// Samples the next set of metrics while `wait` runs, for kLongestBurst at most. Leaves out the
  /// samples of an idle GPU. Throws Unavailable, or Busy.
  std::vector<GpuSample> burst(const std::function<void()>& wait);

 private:
  void configure(void* session, const MetricSet& set) const;
  std::vector<GpuSample> decode(void* session, const MetricSet& set);

  Cupti cupti_;
  std::string chip_;
  std::vector<MetricSet> sets_;
  std::size_t bursts_ = 0;
  std::vector<std::uint8_t> data_;
};

}  // namespace dprof::collector::pm
