// The metrics that CounterSamples carry, and what each one means.
//
// Ports are named "eth0", "mlx5_0:1", "gpu0" (the GPU's own metrics), "gpu0/pcie", "gpu0/nvlink3"
// and "nvswitch1". A GPU's number is NVML's; join it to a rank by its UUID. A MIG instance has a
// UUID of its own and no counters: its port, "gpu0/mig1", only names its GPU as `remote`.
//
// A reading that repeats the one before it may be left out, but never the last one before a change.
// So two successive samples of a counter always give its true mean rate between them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace dprof::metric {

/// The SourceStatus of a process that has GpuSamples.
constexpr std::string_view kGpuCountersSource = "gpu_counters";

// Counters of links.
constexpr std::string_view kTxBytes = "tx_bytes";
constexpr std::string_view kRxBytes = "rx_bytes";
// With the link's protocol, where the bytes above are only its payload.
constexpr std::string_view kTxWireBytes = "tx_wire_bytes";
constexpr std::string_view kRxWireBytes = "rx_wire_bytes";
constexpr std::string_view kTxPackets = "tx_packets";
constexpr std::string_view kRxPackets = "rx_packets";
constexpr std::string_view kErrors = "errors";
constexpr std::string_view kDrops = "drops";
constexpr std::string_view kRetransmits = "retransmits";
constexpr std::string_view kCongestionEvents = "congestion_events";
constexpr std::string_view kTxWaitTicks = "tx_wait_ticks";
constexpr std::string_view kLinkDowns = "link_downs";

// Gauges of links.
constexpr std::string_view kLinkUp = "link_up";
constexpr std::string_view kTxQueueBytes = "tx_queue_bytes";
constexpr std::string_view kTxLimitBytesPerS = "tx_limit_bytes_per_s";

// Gauges of GPUs.
constexpr std::string_view kGpuBusyPct = "gpu_busy_pct";
constexpr std::string_view kSmActivePct = "sm_active_pct";
constexpr std::string_view kSmOccupancyPct = "sm_occupancy_pct";
constexpr std::string_view kTensorActivePct = "tensor_active_pct";
constexpr std::string_view kMemoryActivePct = "memory_active_pct";
constexpr std::string_view kSmClockMhz = "sm_clock_mhz";
constexpr std::string_view kMemoryClockMhz = "memory_clock_mhz";
constexpr std::string_view kMemoryUsedBytes = "memory_used_bytes";
constexpr std::string_view kPowerMilliwatts = "power_mw";
constexpr std::string_view kTemperatureCelsius = "temperature_c";
constexpr std::string_view kThrottleReasons = "throttle_reasons";

struct Metric {
  std::string_view name;
  std::string_view unit;
  bool cumulative;  ///< A counter, shown as a rate; otherwise a gauge.
  std::string_view title;
  bool is_mean = false;  ///< A gauge whose reading is a mean over the time that led up to it.
};

inline constexpr std::array kMetrics{
    Metric{kTxBytes, "bytes", true, "Sent"},
    Metric{kRxBytes, "bytes", true, "Received"},
    Metric{kTxWireBytes, "bytes", true, "Sent with protocol"},
    Metric{kRxWireBytes, "bytes", true, "Received with protocol"},
    Metric{kTxPackets, "packets", true, "Packets sent"},
    Metric{kRxPackets, "packets", true, "Packets received"},
    Metric{kErrors, "count", true, "Errors"},
    Metric{kDrops, "packets", true, "Packets dropped"},
    Metric{kRetransmits, "count", true, "Retransmissions"},
    Metric{kCongestionEvents, "count", true, "Congestion events"},
    Metric{kTxWaitTicks, "ticks", true, "Waiting for credits"},
    Metric{kLinkDowns, "count", true, "Times the link went down"},
    Metric{kLinkUp, "flag", false, "Link up"},
    Metric{kTxQueueBytes, "bytes", false, "Queued to send"},
    Metric{kTxLimitBytesPerS, "bytes/s", false, "Traffic shaper's limit"},
    Metric{kGpuBusyPct, "%", false, "GPU busy", true},
    Metric{kSmActivePct, "%", false, "SMs active", true},
    Metric{kSmOccupancyPct, "%", false, "SM occupancy", true},
    Metric{kTensorActivePct, "%", false, "Tensor cores active", true},
    Metric{kMemoryActivePct, "%", false, "Memory active", true},
    Metric{kSmClockMhz, "MHz", false, "SM clock"},
    Metric{kMemoryClockMhz, "MHz", false, "Memory clock"},
    Metric{kMemoryUsedBytes, "bytes", false, "Memory in use"},
    Metric{kPowerMilliwatts, "mW", false, "Power"},
    Metric{kTemperatureCelsius, "°C", false, "Temperature"},
    Metric{kThrottleReasons, "bits", false, "Throttle reasons"},
};

/// Null for a metric that this release does not know.
constexpr const Metric* find(std::string_view name) {
  for (const Metric& metric : kMetrics) {
    if (metric.name == name) {
      return &metric;
    }
  }
  return nullptr;
}

struct ThrottleReason {
  std::int64_t bit;
  std::string_view name;
};

/// The bits of kThrottleReasons, which are NVML's. Those that do not slow a busy GPU are not kept.
inline constexpr std::array kThrottleReasonBits{
    ThrottleReason{0x04, "power cap"},        ThrottleReason{0x08, "hardware slowdown"},
    ThrottleReason{0x20, "thermal slowdown"}, ThrottleReason{0x40, "hardware thermal slowdown"},
    ThrottleReason{0x80, "power brake"},
};

}  // namespace dprof::metric
