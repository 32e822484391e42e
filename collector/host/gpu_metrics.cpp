// A GPU's own metrics: activity, clocks, throttling, memory, power and temperature.

#include <cmath>

#include "collector/host/counter_source.h"
#include "collector/host/gpu.h"
#include "trace/metrics.h"

namespace dprof::collector {
namespace {

constexpr std::array kActivityIds{nvml::kGpmSmActive, nvml::kGpmSmOccupancy, nvml::kGpmTensorActive,
                                  nvml::kGpmMemoryActive};
constexpr std::array kActivityMetrics{metric::kSmActivePct, metric::kSmOccupancyPct,
                                      metric::kTensorActivePct, metric::kMemoryActivePct};

std::optional<std::int64_t> throttle_reasons(const Gpu& gpu) {
  auto reasons = gpu.get<unsigned long long>(nvml::kClockEvents);
  if (!reasons) {
    reasons = gpu.get<unsigned long long>(nvml::kClockEventsOldName);
  }
  if (!reasons) {
    return std::nullopt;
  }
  std::int64_t slowing = 0;
  for (const metric::ThrottleReason& reason : metric::kThrottleReasonBits) {
    slowing |= static_cast<std::int64_t>(*reasons) & reason.bit;
  }
  return slowing;
}

void log_activity(PerformanceMonitor& monitor, PortLog& port) {
  if (const auto means = monitor.read()) {
    for (std::size_t i = 0; i < kActivityMetrics.size(); ++i) {
      if (const std::optional<double> percent = means->values[i]) {
        port.gauge(kActivityMetrics[i], std::lround(*percent));
      }
    }
  }
}

class GpuMetrics : public CounterSource {
 public:
  explicit GpuMetrics(std::vector<Gpu> gpus) : gpus_(std::move(gpus)) {
    for (const Gpu& gpu : gpus_) {
      monitors_.push_back(
          PerformanceMonitor::open(gpu, {kActivityIds.begin(), kActivityIds.end()}));
    }
  }

  std::string found() const override {
    return counted(gpus_.size(), "GPU") +
           (monitors_.front() ? "" : ", without SM and tensor activity (Hopper or later has them)");
  }

  void read(CounterLog& log, bool thorough) override {
    for (std::size_t i = 0; i < gpus_.size(); ++i) {
      const Gpu& gpu = gpus_[i];
      PortLog& port = log.port(
          {.name = gpu.name, .kind = PortKind::kGpu, .measured_at = "gpu", .gpu_uuid = gpu.uuid});
      if (const auto utilization = gpu.get<nvml::Utilization>(nvml::kUtilization)) {
        port.gauge(metric::kGpuBusyPct, utilization->gpu);
        if (!monitors_[i]) {
          port.gauge(metric::kMemoryActivePct, utilization->memory);
        }
      }
      if (monitors_[i]) {
        log_activity(*monitors_[i], port);
      }
      if (const auto memory = gpu.get<nvml::Memory>(nvml::kMemory)) {
        port.gauge(metric::kMemoryUsedBytes, memory->used);
      }
      port.gauge(metric::kSmClockMhz, gpu.get<unsigned>(nvml::kClock, nvml::kSmClock));
      port.gauge(metric::kThrottleReasons, throttle_reasons(gpu));
      if (thorough) {
        port.gauge(metric::kMemoryClockMhz, gpu.get<unsigned>(nvml::kClock, nvml::kMemoryClock));
        port.gauge(metric::kPowerMilliwatts, gpu.get<unsigned>(nvml::kPower));
        port.gauge(metric::kTemperatureCelsius,
                   gpu.get<unsigned>(nvml::kTemperature, nvml::kDieTemperature));
      }
    }
  }

 private:
  std::vector<Gpu> gpus_;
  std::vector<std::unique_ptr<PerformanceMonitor>> monitors_;  ///< Null where a GPU has none.
};

}  // namespace

std::unique_ptr<CounterSource> open_gpu_metrics(const CounterOptions& options) {
  return std::make_unique<GpuMetrics>(open_gpus(options.gpus));
}

}  // namespace dprof::collector
