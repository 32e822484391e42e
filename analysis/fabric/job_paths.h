// Tells the links that the job's own communication went over from those that were merely busy.
#pragma once

#include <algorithm>

#include "analysis/fabric/port_history.h"

namespace dprof::analysis {

class JobPaths {
 public:
  explicit JobPaths(const std::vector<PortHistory>& ports) {
    for (const PortHistory& port : ports) {
      if (!port.ranks.empty()) {
        Host& host = hosts_[port.host];
        host.uses_nvlink |= port.kind == PortKind::kNvLink && port.bytes() >= kLeastLinkBytes;
        host.busiest_nic_bytes = std::max(host.busiest_nic_bytes, is_nic(port) ? port.bytes() : 0);
      }
    }
  }

  bool include(const PortHistory& port) const {
    if (port.ranks.empty() || port.bytes() < kLeastLinkBytes) {
      return false;
    }
    const Host& host = hosts_.at(port.host);
    if (is_nic(port)) {
      return hosts_.size() > 1 && port.bytes() >= kLeastNicShare * host.busiest_nic_bytes;
    }
    return port.kind != PortKind::kPcie || hosts_.size() > 1 || !host.uses_nvlink;
  }

 private:
  // A link that moved less than this played no part in the job.
  static constexpr std::int64_t kLeastLinkBytes = 1 << 20;
  // Nor did a NIC that moved less than this share of its host's busiest, such as one for
  // management.
  static constexpr double kLeastNicShare = 0.1;

  struct Host {
    std::int64_t busiest_nic_bytes = 0;
    bool uses_nvlink = false;
  };

  static bool is_nic(const PortHistory& port) {
    return port.gpu_uuid.empty() && port.kind != PortKind::kNvSwitch;
  }

  std::map<std::string, Host> hosts_;
};

}  // namespace dprof::analysis
