// Which of a chip's metrics give a GpuSample's fields, and which of them fit into one pass.
//
// Chips spell the same metric differently, and count only so many at a time. So each field has
// several spellings, and CUPTI is asked what fits. None of this needs a GPU.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "collector/host/pm/cupti.h"
#include "trace/events.h"

namespace dprof::collector::pm {

/// Metrics that fill some fields of a sample.
struct Counter {
  std::vector<std::string> metrics;
  void (*fill)(std::span<const double> values, GpuSample& sample) = nullptr;
};

/// Counters that are sampled together. `cupti` must outlive it.
class MetricSet {
 public:
  /// Throws Unavailable if the chip lacks one of them.
  MetricSet(const Cupti& cupti, const std::string& chip, std::vector<Counter> counters);

  bool fits_one_pass() const;
  const std::vector<Counter>& counters() const { return counters_; }
  std::vector<const char*> metrics() const;
  const std::vector<std::uint8_t>& config() const { return config_; }
  /// Fills the fields that this set has, from one sample of decoded data.
  void evaluate(std::span<const std::uint8_t> data, std::size_t index, GpuSample& sample) const;

 private:
  const Cupti* cupti_;
  std::shared_ptr<void> host_;
  std::vector<Counter> counters_;
  std::vector<std::uint8_t> config_;
};

/// A few sets that together have every counter that the chip can sample. Each has `sm_active`.
std::vector<MetricSet> plan_metric_sets(const Cupti& cupti, const std::string& chip);

}  // namespace dprof::collector::pm
