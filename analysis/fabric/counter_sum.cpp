#include "analysis/fabric/counter_sum.h"

#include "analysis/fabric/port_history.h"
#include "trace/metrics.h"

namespace dprof::analysis {

std::vector<MetricSum> sum_counters(const Run& run) {
  std::vector<MetricSum> sums;
  for (const PortHistory& port : read_port_histories(run, clocksync::ClockModel())) {
    for (const auto& [name, history] : port.metrics) {
      const metric::Metric* known = metric::find(name);
      sums.push_back({.host = port.host,
                      .port = port.name,
                      .kind = port.kind,
                      .metric = name,
                      .unit = std::string(known != nullptr ? known->unit : ""),
                      .samples = history.samples,
                      .total = history.cumulative ? port.total(name) : std::nullopt,
                      .mean = history.mean,
                      .lowest = history.lowest,
                      .highest = history.highest});
    }
  }
  return sums;
}

}  // namespace dprof::analysis
