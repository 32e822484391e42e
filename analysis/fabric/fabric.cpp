#include "analysis/fabric/fabric.h"

#include "analysis/fabric/parts.h"
#include "clocksync/probe_fit.h"
#include "trace/metrics.h"

namespace dprof::analysis {
namespace {

LinkSummary summarise_link(const PortHistory& port) {
  LinkSummary link{.host = port.host,
                   .port = port.name,
                   .kind = port.kind,
                   .measured_at = port.measured_at,
                   .remote = port.remote,
                   .tx_bytes = port.total(metric::kTxBytes),
                   .rx_bytes = port.total(metric::kRxBytes),
                   .tx_packets = port.total(metric::kTxPackets),
                   .rx_packets = port.total(metric::kRxPackets),
                   .errors = port.total(metric::kErrors),
                   .congestion_events = port.total(metric::kCongestionEvents),
                   .peak_bytes_per_s = port.peak_bytes_per_s(),
                   .line_bytes_per_s = port.line_bytes_per_s,
                   .drops = port.total(metric::kDrops),
                   .retransmits = port.total(metric::kRetransmits)};
  if (link.tx_bytes && link.rx_bytes && link.tx_packets && link.rx_packets &&
      *link.tx_packets + *link.rx_packets > 0) {
    link.mean_packet_bytes = static_cast<double>(port.bytes()) /
                             static_cast<double>(*link.tx_packets + *link.rx_packets);
  }
  if (link.peak_bytes_per_s && link.line_bytes_per_s) {
    link.peak_line_rate_pct = 100 * *link.peak_bytes_per_s / *link.line_bytes_per_s;
  }
  if (const MetricHistory* state = port.find(metric::kLinkUp)) {
    link.up = state->latest != 0;
  }
  return link;
}

GpuSummary summarise_gpu(const PortHistory& port) {
  GpuSummary gpu{.host = port.host,
                 .port = port.name,
                 .ranks = port.ranks,
                 .sm_active_pct = port.mean(metric::kSmActivePct),
                 .tensor_active_pct = port.mean(metric::kTensorActivePct),
                 .memory_active_pct = port.mean(metric::kMemoryActivePct),
                 .sm_clock_mhz = port.mean(metric::kSmClockMhz),
                 .busy_pct = port.mean(metric::kGpuBusyPct)};
  if (const std::optional<double> bytes = port.highest(metric::kMemoryUsedBytes)) {
    gpu.peak_memory_bytes = static_cast<std::int64_t>(*bytes);
  }
  const MetricHistory* throttling = port.find(metric::kThrottleReasons);
  if (throttling != nullptr && throttling->observed_ns > 0) {
    gpu.throttled_pct = 100.0 * total_length(throttling->notable) / throttling->observed_ns;
    gpu.throttle_reasons = throttle_reason_names(throttling->bits);
  }
  return gpu;
}

}  // namespace

std::vector<std::string> throttle_reason_names(std::int64_t bits) {
  std::vector<std::string> names;
  for (const metric::ThrottleReason& reason : metric::kThrottleReasonBits) {
    if ((bits & reason.bit) != 0) {
      names.emplace_back(reason.name);
    }
  }
  return names;
}

FabricSummary summarise_fabric(const Run& run, const clocksync::ClockModel& clocks,
                               AlignedInterval within) {
  FabricSummary summary;
  const std::vector<PortHistory> ports = read_port_histories(run, clocks, within);
  for (const PortHistory& port : ports) {
    if (port.kind == PortKind::kGpu) {
      summary.gpus.push_back(summarise_gpu(port));
    } else {
      summary.links.push_back(summarise_link(port));
    }
  }
  if (!ports.empty()) {
    summary.slow_links = find_slow_links(ports, clocksync::median_round_trips(run));
    summary.detours = find_detours(ports);
  }
  summarise_peer_traffic(run, clocks, within, summary);
  return summary;
}

}  // namespace dprof::analysis
