// NVSwitches' own counters. NVML has none, so they come from DCGM's host engine on this host, and
// only where a GPU is linked to a switch and DCGM is installed.

#include <fmt/format.h>
#include <unistd.h>

#include <utility>

#include "collector/host/counter_source.h"
#include "collector/host/dcgm_interface.h"
#include "collector/host/gpu.h"
#include "trace/metrics.h"
#include "trace/units.h"

namespace dprof::collector {
namespace {

constexpr const char* kHostEngine = "127.0.0.1";
constexpr unsigned kConnectTimeoutMs = 1000;
constexpr long long kWatchPeriodUs = 1'000'000;
constexpr double kWatchKeepSeconds = 10;

// DCGM passes on its back end's unit: mebibits from NSCQ, and from NVSDM (Blackwell) the four-byte
// words of an InfiniBand port.
constexpr std::int64_t kNscqBytesPerCount = (1 << 20) / 8;
constexpr std::int64_t kNvsdmBytesPerCount = 4;

constexpr std::array kSwitchFields{dcgm::kFieldSwitchTx, dcgm::kFieldSwitchRx,
                                   dcgm::kFieldLinkReplays, dcgm::kFieldLinkRecoveries};
constexpr std::array kSwitchMetrics{metric::kTxBytes, metric::kRxBytes, metric::kRetransmits,
                                    metric::kErrors};

bool is_linked_to_a_switch(const std::vector<Gpu>& gpus) {
  for (const Gpu& gpu : gpus) {
    for (unsigned link = 0; link < nvml::kMostLinks; ++link) {
      if (gpu.get<int>(nvml::kLinkRemoteType, link) == nvml::kRemoteSwitch) {
        return true;
      }
    }
  }
  return false;
}

Unavailable measured_at_gpus(std::string_view reason, std::string remedy) {
  return Unavailable(fmt::format("{}, so the switches' links are measured at the GPUs", reason),
                     std::move(remedy));
}

/// The host engine drops a connection's watches when it closes.
class NvSwitch : public CounterSource {
 public:
  NvSwitch() {
    if (!library_) {
      throw measured_at_gpus("DCGM is not installed", "install DCGM and start nv-hostengine");
    }
    dcgm::ConnectParameters parameters{.timeout_ms = kConnectTimeoutMs};
    if (library_.call(dcgm::kInit) != dcgm::kOk ||
        library_.call(dcgm::kConnect, kHostEngine, &parameters, &connection_) != dcgm::kOk) {
      throw measured_at_gpus("DCGM's host engine does not answer", "start nv-hostengine");
    }
  }

  ~NvSwitch() override { library_.call(dcgm::kDisconnect, connection_); }

  void watch() {
    int count = dcgm::kMostSwitches;
    switches_.resize(count);
    if (library_.call(dcgm::kEntities, connection_, dcgm::kSwitchEntity, switches_.data(), &count,
                      0U) != dcgm::kOk ||
        count <= 0 || count > dcgm::kMostSwitches) {
      throw measured_at_gpus("DCGM shows no NVSwitch", "install its NSCQ or NVSDM library");
    }
    switches_.resize(count);
    // The engine wants the name to be unique among all of its clients.
    const std::string name = fmt::format("dprof-{}", getpid());
    dcgm::Id fields = 0;
    if (library_.call(dcgm::kCreateFieldGroup, connection_, static_cast<int>(kSwitchFields.size()),
                      kSwitchFields.data(), name.c_str(), &fields) != dcgm::kOk ||
        library_.call(dcgm::kWatch, connection_, dcgm::kAllSwitches, fields, kWatchPeriodUs,
                      kWatchKeepSeconds, 0) != dcgm::kOk) {
      throw measured_at_gpus("DCGM refuses to watch the switches", "run nv-hostengine as root");
    }
  }

  std::string found() const override { return counted(switches_.size(), "switch chip"); }

  void read(CounterLog& log, bool /*thorough*/) override {
    if (uses_nvsdm_ && !std::exchange(unit_noted_, true)) {
      log.rows().add_quality("nvswitch_unit_assumed", 1);
    }
    const std::int64_t bytes_per_count = uses_nvsdm_ ? kNvsdmBytesPerCount : kNscqBytesPerCount;
    for (const unsigned id : switches_) {
      PortLog& port = log.port({.name = fmt::format("nvswitch{}", id),
                                .kind = PortKind::kNvSwitch,
                                .measured_at = "switch"});
      std::array fields = kSwitchFields;
      std::array<dcgm::FieldValue, kSwitchFields.size()> values{};
      const int result =
          library_.call(dcgm::kLatestValues, connection_, dcgm::kSwitchEntity, static_cast<int>(id),
                        fields.data(), static_cast<unsigned>(fields.size()), values.data());
      for (unsigned i = 0; i < values.size(); ++i) {
        const dcgm::FieldValue& field = values[i];
        const bool sound = result == dcgm::kOk && field.status == dcgm::kOk && field.value >= 0 &&
                           field.value < dcgm::kBlank;
        const bool is_bytes = kSwitchFields[i] >= dcgm::kFieldSwitchTx;
        port.count(kSwitchMetrics[i], i,
                   sound ? std::optional<std::uint64_t>(field.value) : std::nullopt,
                   {.scale = is_bytes ? bytes_per_count : 1});
      }
    }
  }

 private:
  SharedLibrary library_{"libdcgm.so.4", "libdcgm.so.3"};
  bool uses_nvsdm_ = library_ && SharedLibrary{"libnvsdm.so.1"};
  bool unit_noted_ = false;
  dcgm::Id connection_ = 0;
  std::vector<unsigned> switches_;
};

}  // namespace

std::unique_ptr<CounterSource> open_nvswitch(const CounterOptions& options) {
  if (!is_linked_to_a_switch(open_gpus(options.gpus))) {
    throw Unavailable("no GPU is linked to an NVSwitch");
  }
  auto source = std::make_unique<NvSwitch>();
  source->watch();
  return source;
}

}  // namespace dprof::collector
