// Serves the jobs' statuses in Prometheus's text format.
#pragma once

#include <memory>
#include <string>

#include "aggregator/live/options.h"
#include "aggregator/live/status.h"

namespace dprof::aggregator {

/// Thread-safe. It answers GET /metrics on threads of its own.
class MetricsServer {
 public:
  explicit MetricsServer(const ListenAddress& address);
  ~MetricsServer();

  /// Why it is not listening, or "".
  const std::string& problem() const;
  /// `run` becomes the label that tells this job's series from another's.
  void publish(const std::string& run, const JobStatus& status);
  void withdraw(const std::string& run);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dprof::aggregator
