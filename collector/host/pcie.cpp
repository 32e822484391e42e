#include "collector/host/pcie.h"

#include <cmath>

#include "trace/metrics.h"
#include "transport/this_host.h"

namespace dprof::collector {
namespace {

constexpr std::array kPcieDirections{metric::kTxBytes, metric::kRxBytes};
constexpr std::array kPcieMeans{nvml::kGpmPcieTxMibPerS, nvml::kGpmPcieRxMibPerS};
// One lane's bytes a second in each generation, after line coding.
constexpr std::array<std::int64_t, 6> kLaneBytesPerS{250'000'000,   500'000'000,   984'615'385,
                                                     1'969'230'769, 3'938'461'538, 7'562'500'000};
constexpr double kPcieCounterRange = 0x1p32;
// A link that seems to have moved less than this between two readings is taken to have been idle,
// and not to have moved almost exactly one whole range.
constexpr double kPcieIdleBytes = kPcieCounterRange / 16;

/// An idle link drops to a lower generation, so this takes the highest that GPU and slot share.
std::int64_t pcie_line_rate(const Gpu& gpu) {
  const unsigned generation = gpu.get<unsigned>(nvml::kPcieGeneration).value_or(0);
  const unsigned lanes = gpu.get<unsigned>(nvml::kPcieWidth).value_or(0);
  if (generation == 0 || generation > kLaneBytesPerS.size() || lanes == 0) {
    return kUnknown;
  }
  return kLaneBytesPerS[generation - 1] * lanes;
}

}  // namespace

PcieLink::PcieLink(const Gpu& gpu, bool monitored)
    : gpu_(gpu),
      monitored_(monitored),
      counts_bytes_(monitored || gpu.field(nvml::kFieldPcieTxBytes)),
      description_{.name = gpu.name + "/pcie",
                   .kind = PortKind::kPcie,
                   .measured_at = "gpu",
                   .gpu_uuid = gpu.uuid,
                   .remote = "host",
                   .line_bytes_per_s = pcie_line_rate(gpu)} {}

void PcieLink::read_counters(PortLog& port, Batch& rows, Nanos gap_ns) const {
  std::array fields{nvml::FieldValue{.field = nvml::kFieldPcieTxBytes},
                    nvml::FieldValue{.field = nvml::kFieldPcieRxBytes}};
  gpu_.read(fields);
  const double most_bytes = 1e-9 * gap_ns * description_.line_bytes_per_s;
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

void PcieLink::read(CounterLog& log, const std::optional<GpuMeans>& means, bool thorough) {
  if (!counts_bytes_) {
    return;
  }
  PortLog& port = log.port(description_);
  const LocalTime now = transport::local_now();
  if (!monitored_) {
    read_counters(port, log.rows(), now - read_at_.value_or(now));
  }
  for (std::size_t i = 0; monitored_ && i < kPcieDirections.size(); ++i) {
    if (!read_at_) {
      port.add(kPcieDirections[i], 0);
    } else if (means && means->by_metric.contains(kPcieMeans[i])) {
      const double bytes_per_s = means->by_metric.at(kPcieMeans[i]) * 0x1p20;
      port.add(kPcieDirections[i], std::llround(bytes_per_s * means->over_ns / kSecond));
    }
  }
  read_at_ = now;
  if (thorough) {
    port.count(metric::kErrors, nvml::kFieldPcieReplays, gpu_.field(nvml::kFieldPcieReplays),
               {Overflow::kWraps});
  }
}

}  // namespace dprof::collector
