// Every metric of every port, summed up: the table behind `dprof stats`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/run.h"

namespace dprof::analysis {

/// For a counter, `mean`, `lowest` and `highest` are rates per second; for a gauge, values.
struct MetricSum {
  std::string host;
  std::string port;
  PortKind kind = PortKind::kEthernet;
  std::string metric;
  std::string unit;
  std::int64_t samples = 0;
  std::optional<std::int64_t> total;  ///< Null for a gauge.
  std::optional<double> mean;         ///< Weighted by time.
  std::optional<double> lowest;
  std::optional<double> highest;
};

/// By host, port and metric.
std::vector<MetricSum> sum_counters(const Run& run);

}  // namespace dprof::analysis
