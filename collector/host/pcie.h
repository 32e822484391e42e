// A GPU's PCIe link. "Sent" is from the GPU.
//
// The driver's byte counters have 32 bits, which a fifth-generation link fills in 68 ms. So the
// performance monitor's mean rates are summed where the GPU has one, and the counters are the
// fallback.
#pragma once

#include "collector/host/counter_log.h"
#include "collector/host/gpu.h"

namespace dprof::collector {

class PcieLink {
 public:
  PcieLink(const Gpu& gpu, bool monitored);

  bool counts_bytes() const { return counts_bytes_; }
  /// `means` is what the GPU's monitor has just given, if anything.
  void read(CounterLog& log, const std::optional<GpuMeans>& means, bool thorough);

 private:
  void read_counters(PortLog& port, Batch& rows, Nanos gap_ns) const;

  Gpu gpu_;
  bool monitored_;
  bool counts_bytes_;
  PortDescription description_;
  std::optional<LocalTime> read_at_;
};

}  // namespace dprof::collector
