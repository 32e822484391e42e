#include "aggregator/live/prometheus.h"

#include <fmt/format.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "trace/units.h"
#include "transport/http/bounded_server.h"

namespace dprof::aggregator {
namespace {

std::string label(std::string_view name, std::string_view value) {
  std::string escaped;
  for (const char letter : printable(value)) {
    escaped += letter == '\\' || letter == '"' ? "\\" : "";
    escaped += letter;
  }
  return fmt::format("{}=\"{}\"", name, escaped);
}

/// Collects series by metric, since the format wants each metric's lines together.
class Exposition {
 public:
  /// A value that was not measured has no line.
  template <class Number>
  void gauge(const char* name, const char* help, const std::string& labels,
             std::optional<Number> value, double scale = 1) {
    if (!value) {
      return;
    }
    std::string& lines = metrics_[name];
    if (lines.empty()) {
      lines = fmt::format("# HELP dprof_{0} {1}\n# TYPE dprof_{0} gauge\n", name, help);
    }
    lines += fmt::format("dprof_{}{{{}}} {}\n", name, labels, static_cast<double>(*value) / scale);
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, lines] : metrics_) {
      all += lines;
    }
    return all;
  }

 private:
  std::map<std::string, std::string> metrics_;
};

void expose_rank(Exposition& out, const std::string& run, const RankStatus& rank) {
  const std::string labels =
      fmt::format("{},rank=\"{}\",device=\"{}\",{}", run, rank.rank,
                  rank.device ? std::to_string(*rank.device) : "", label("host", rank.host));
  out.gauge("rank_up", "1 while the rank is connected.", labels,
            std::optional(rank.state == "running" ? 1 : 0));
  out.gauge("step_seconds", "Mean step time.", labels, rank.step_ns, kSecond);
  out.gauge("compute_seconds", "Compute in a step.", labels, rank.compute_ns, kSecond);
  out.gauge("comm_seconds", "Communication in a step.", labels, rank.comm_ns, kSecond);
  out.gauge("wait_seconds", "Waiting for other ranks in a step.", labels, rank.wait_ns, kSecond);
  out.gauge("overlap_ratio", "Share of communication under compute.", labels, rank.overlap_pct,
            100);
}

void expose_job(Exposition& out, const std::string& run, const JobStatus& status) {
  out.gauge("stored_bytes", "Size of the run directory.", run, std::optional(status.stored_bytes));
  std::set<std::string> hosts;
  for (const RankStatus& rank : status.ranks) {
    expose_rank(out, run, rank);
    if (const std::string host = run + "," + label("host", rank.host); hosts.insert(host).second) {
      out.gauge("link_transmit_bytes_per_second", "Sent by the host.", host, rank.tx_bytes_per_s);
      out.gauge("link_receive_bytes_per_second", "Received by the host.", host,
                rank.rx_bytes_per_s);
    }
  }
  std::set<std::string> findings;
  for (const FindingStatus& finding : status.findings) {
    const std::string labels =
        fmt::format("{},{},{},{}", run, label("kind", finding.kind), label("cause", finding.cause),
                    label("ranks", format_numbers(finding.ranks)));
    if (findings.insert(labels).second) {
      out.gauge("finding", "1 for each current finding.", labels, std::optional(1));
      out.gauge("finding_gain_ratio", "Share of time that a fix saves.", labels, finding.gain_pct,
                100);
    }
  }
}

}  // namespace

struct MetricsServer::State {
  static constexpr std::size_t kThreads = 2;

  transport::BoundedServer server{kThreads};
  std::thread thread;
  std::atomic<bool> stopped = false;
  std::string problem;
  std::mutex mutex;
  std::map<std::string, JobStatus> jobs;

  std::string text() {
    const std::lock_guard lock(mutex);
    Exposition out;
    for (const auto& [run, status] : jobs) {
      expose_job(out, label("run", run), status);
    }
    return out.text();
  }
};

MetricsServer::MetricsServer(const ListenAddress& address) : state_(std::make_unique<State>()) {
  httplib::Server& server = state_->server;
  server.set_keep_alive_max_count(1);
  server.Get("/metrics", [this](const httplib::Request&, httplib::Response& response) {
    response.set_content(state_->text(), "text/plain; version=0.0.4; charset=utf-8");
  });
  if (!server.bind_to_port(address.host, address.port)) {
    state_->problem = fmt::format(
        "--prometheus: cannot listen on {}:{}, so there are no metrics; choose another port",
        address.host, address.port);
    return;
  }
  state_->thread = std::thread([this] {
    state_->server.listen_after_bind();
    state_->stopped = true;
  });
}

MetricsServer::~MetricsServer() {
  if (!state_->thread.joinable()) {
    return;
  }
  // Stopping has no effect until the server has started.
  while (!state_->server.is_running() && !state_->stopped) {
    std::this_thread::yield();
  }
  state_->server.stop();
  state_->thread.join();
}

const std::string& MetricsServer::problem() const {
  return state_->problem;
}

void MetricsServer::publish(const std::string& run, const JobStatus& status) {
  const std::lock_guard lock(state_->mutex);
  state_->jobs[run] = status;
}

void MetricsServer::withdraw(const std::string& run) {
  const std::lock_guard lock(state_->mutex);
  state_->jobs.erase(run);
}

}  // namespace dprof::aggregator
