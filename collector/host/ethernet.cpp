// Network interfaces. Nothing is read from /sys/class/net, which shows the namespace of whoever
// mounted it: /proc/net/dev, ioctls and netlink all answer for this process's own.

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "collector/host/counter_source.h"
#include "collector/host/queue_discipline.h"
#include "collector/host/system.h"
#include "trace/metrics.h"
#include "trace/units.h"

namespace dprof::collector {
namespace {

constexpr const char* kInterfaceTable = "/proc/net/dev";
constexpr std::size_t kInterfaceColumns = 16;

struct InterfaceColumn {
  unsigned index;
  std::string_view metric;
};

constexpr std::array kColumnsRead{
    InterfaceColumn{0, metric::kRxBytes}, InterfaceColumn{1, metric::kRxPackets},
    InterfaceColumn{2, metric::kErrors},  InterfaceColumn{3, metric::kDrops},
    InterfaceColumn{8, metric::kTxBytes}, InterfaceColumn{9, metric::kTxPackets},
    InterfaceColumn{10, metric::kErrors}, InterfaceColumn{11, metric::kDrops},
};

// These claim a speed that limits nothing.
constexpr std::array<std::string_view, 3> kVirtualDrivers{"veth", "tun", "bridge"};
// Some drivers keep only 32 bits.
constexpr CounterShape kInterfaceCounter{Overflow::kWraps};

class Ethernet : public CounterSource {
 public:
  Ethernet() {
    CounterLog trial;
    Ethernet::read(trial, true);
    found_ = trial.rows().ports.size();
    interfaces_.clear();
    if (found_ == 0) {
      throw Unavailable("no network interface but loopback is up");
    }
  }

  std::string found() const override { return counted(found_, "interface"); }

  void read(CounterLog& log, bool thorough) override {
    const std::string table = read_kernel_file(kInterfaceTable).value_or("");
    const std::map<unsigned, TransmitQueue> queues = queues_.read();
    for (const std::string_view line : split(table, '\n')) {
      const std::size_t colon = line.rfind(':');
      const std::vector<std::string_view> columns = split(line.substr(colon + 1), ' ');
      if (colon == std::string_view::npos || columns.size() < kInterfaceColumns) {
        continue;
      }
      const std::size_t start = line.find_first_not_of(' ');
      const std::string name(line.substr(start, colon - start));
      Interface& interface = interfaces_[name];
      if (thorough) {
        read_state(name, interface, log);
      }
      if (interface.port == nullptr) {
        continue;
      }
      for (const auto& [index, metric] : kColumnsRead) {
        interface.port->count(metric, index, parse_unsigned(columns[index]), kInterfaceCounter);
      }
      if (const auto queue = queues.find(interface.index); queue != queues.end()) {
        log_queue(queue->second, interface);
      }
    }
  }

 private:
  struct Interface {
    PortLog* port = nullptr;  ///< Null until it has been seen up.
    unsigned index = 0;
    bool was_shaped = false;
  };

  bool ask(const std::string& name, unsigned long question, ifreq& request) const {
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    return ioctl(socket_.get(), question, &request) == 0;
  }

  bool ask_ethtool(const std::string& name, void* command) const {
    ifreq request{};
    request.ifr_data = static_cast<char*>(command);
    return ask(name, SIOCETHTOOL, request);
  }

  std::int64_t line_rate(const std::string& name) const {
    ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
    ethtool_cmd settings{.cmd = ETHTOOL_GSET};
    if (!ask_ethtool(name, &driver) || std::ranges::count(kVirtualDrivers, driver.driver) > 0 ||
        !ask_ethtool(name, &settings)) {
      return kUnknown;
    }
    const auto megabits = static_cast<std::int32_t>(ethtool_cmd_speed(&settings));
    return megabits > 0 ? std::int64_t{megabits} * 1'000'000 / 8 : kUnknown;
  }

  void read_state(const std::string& name, Interface& interface, CounterLog& log) const {
    ifreq request{};
    if (!ask(name, SIOCGIFFLAGS, request) || (request.ifr_flags & IFF_LOOPBACK) != 0) {
      return;
    }
    const bool up = (request.ifr_flags & IFF_RUNNING) != 0;
    if (up && interface.port == nullptr) {
      interface.port =
          &log.port({.name = name, .measured_at = "nic", .line_bytes_per_s = line_rate(name)});
      interface.index = ask(name, SIOCGIFINDEX, request) ? request.ifr_ifindex : 0;
    }
    if (interface.port != nullptr) {
      interface.port->gauge(metric::kLinkUp, up);
    }
  }

  static void log_queue(const TransmitQueue& queue, Interface& interface) {
    PortLog& port = *interface.port;
    port.count(metric::kDrops, kInterfaceColumns, queue.drops, kInterfaceCounter);
    port.count(metric::kCongestionEvents, kInterfaceColumns + 1, queue.overlimits,
               kInterfaceCounter);
    port.gauge(metric::kTxQueueBytes, queue.backlog_bytes);
    interface.was_shaped |= queue.limit_bytes_per_s.has_value();
    if (interface.was_shaped) {
      port.gauge(metric::kTxLimitBytesPerS, queue.limit_bytes_per_s.value_or(0));
    }
  }

  transport::Descriptor socket_{
      socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};  ///< Only for ioctls.
  QueueDisciplines queues_;
  std::map<std::string, Interface> interfaces_;
  std::size_t found_ = 0;
};

}  // namespace

std::unique_ptr<CounterSource> open_ethernet(const CounterOptions& /*options*/) {
  if (!read_kernel_file(kInterfaceTable)) {
    throw Unavailable("/proc/net/dev cannot be read", "mount /proc");
  }
  return std::make_unique<Ethernet>();
}

}  // namespace dprof::collector
