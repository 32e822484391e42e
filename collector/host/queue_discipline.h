// Reads the kernel's transmit queues, which show a link that cannot keep up or is being shaped.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "transport/descriptor.h"

namespace dprof::collector {

struct TransmitQueue {
  std::uint32_t drops = 0;
  std::uint32_t overlimits = 0;  ///< Times that a shaper held a packet back.
  std::uint32_t backlog_bytes = 0;
  std::optional<std::int64_t> limit_bytes_per_s;  ///< Of a token bucket (tbf).
};

/// Asks over rtnetlink, as `tc -s qdisc` does. That needs no privilege.
class QueueDisciplines {
 public:
  QueueDisciplines();
  /// Each interface's root queue, by interface index. Empty if the kernel does not say.
  std::map<unsigned, TransmitQueue> read();

 private:
  transport::Descriptor socket_;
  std::uint32_t sequence_ = 0;
  std::vector<char> reply_;
};

}  // namespace dprof::collector
