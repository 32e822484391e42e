// Each GPU's PCIe link. "Sent" is from the GPU.
//
// The driver's byte counters have 32 bits, which a fifth-generation link fills in 68 ms. So the
// performance monitor's mean rates are summed where the GPU has one, and the counters are the
// fallback.

#include <cmath>

#include "collector/host/counter_source.h"
#include "collector/host/gpu.h"
#include "trace/metrics.h"
#include "transport/this_host.h"

namespace dprof::collector {
namespace {

constexpr std::array kPcieDirections{metric::kTxBytes, metric::kRxBytes};
// One lane's bytes a second in each generation, after line coding.
constexpr std::array<std::int64_t, 6> kLaneBytesPerS{250'000'000,   500'000'000,   984'615'385,
                                                     1'969'230'769, 3'938'461'538, 7'562'500'000};
constexpr double kPcieCounterRange = 0x1p32;
// A link that seems to have moved less than this between two readings is taken to have been idle,
// and not to have moved almost exactly one whole range.
constexpr double kPcieIdleBytes = kPcieCounterRange / 16;

struct PcieLink {
  Gpu gpu;
  std::unique_ptr<PerformanceMonitor> monitor;
  PortDescription description;
  std::optional<LocalTime> read_at;
};

/// An idle link drops to a lower generation, so this takes the highest that GPU and slot share.
std::int64_t pcie_line_rate(const Gpu& gpu) {
  const unsigned generation = gpu.get<unsigned>(nvml::kPcieGeneration).value_or(0);
  const unsigned lanes = gpu.get<unsigned>(nvml::kPcieWidth).value_or(0);
  if (generation == 0 || generation > kLaneBytesPerS.size() || lanes == 0) {
    return kUnknown;
  }
  return kLaneBytesPerS[generation - 1] * lanes;
}

void log_monitored_bytes(PerformanceMonitor& monitor, PortLog& port) {
  const auto means = monitor.read();
  for (std::size_t i = 0; means && i < kPcieDirections.size(); ++i) {
    if (const std::optional<double> mib_per_s = means->values[i]) {
      port.add(kPcieDirections[i], std::llround(*mib_per_s * 0x1p20 * means->over_ns / kSecond));
    }
  }
}

void log_counted_bytes(const PcieLink& link, Nanos gap_ns, PortLog& port, Batch& rows) {
  std::array fields{nvml::FieldValue{.field = nvml::kFieldPcieTxBytes},
                    nvml::FieldValue{.field = nvml::kFieldPcieRxBytes}};
  link.gpu.read(fields);
  const double most_bytes = 1e-9 * gap_ns * link.description.line_bytes_per_s;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const std::optional<std::uint64_t> reading = value_of(fields[i]);
    const auto bytes = static_cast<double>(
        port.count(kPcieDirections[i], fields[i].field, reading, {Overflow::kWrapsOften}));
    if (reading < kPcieCounterRange && bytes > kPcieIdleBytes &&
        bytes + kPcieCounterRange < most_bytes) {
      rows.add_quality("counter_wraps_unknown", 1);
    }
  }
}

class Pcie : public CounterSource {
 public:
  explicit Pcie(std::vector<PcieLink> links) : links_(std::move(links)) {}

  std::string found() const override { return counted(links_.size(), "link"); }

  void read(CounterLog& log, bool thorough) override {
    for (PcieLink& link : links_) {
      PortLog& port = log.port(link.description);
      const LocalTime now = transport::local_now();
      if (!link.monitor) {
        log_counted_bytes(link, now - link.read_at.value_or(now), port, log.rows());
      } else if (link.read_at) {
        log_monitored_bytes(*link.monitor, port);
      } else {
        port.add(metric::kTxBytes, 0);
        port.add(metric::kRxBytes, 0);
      }
      link.read_at = now;
      if (thorough) {
        port.count(metric::kErrors, nvml::kFieldPcieReplays,
                   link.gpu.field(nvml::kFieldPcieReplays), {Overflow::kWraps});
      }
    }
  }

 private:
  std::vector<PcieLink> links_;
};

}  // namespace

std::unique_ptr<CounterSource> open_pcie(const CounterOptions& options) {
  std::vector<PcieLink> links;
  for (const Gpu& gpu : open_gpus(options.gpus)) {
    auto monitor =
        PerformanceMonitor::open(gpu, {nvml::kGpmPcieTxMibPerS, nvml::kGpmPcieRxMibPerS});
    if (monitor || gpu.field(nvml::kFieldPcieTxBytes)) {
      links.push_back({.gpu = gpu,
                       .monitor = std::move(monitor),
                       .description = {.name = gpu.name + "/pcie",
                                       .kind = PortKind::kPcie,
                                       .measured_at = "gpu",
                                       .gpu_uuid = gpu.uuid,
                                       .remote = "host",
                                       .line_bytes_per_s = pcie_line_rate(gpu)}});
    }
  }
  if (links.empty()) {
    throw Unavailable("this driver does not count PCIe bytes", "a newer driver does");
  }
  return std::make_unique<Pcie>(std::move(links));
}

}  // namespace dprof::collector
