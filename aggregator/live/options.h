// What an aggregator does for a job besides storing it: the size limit, the hang watch, the status
// that `dprof top` shows, and Prometheus metrics.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "aggregator/observer.h"

namespace dprof::aggregator {

/// Option values by name, as typed: "max-size", "hang-timeout", "iteration" and "prometheus".
using LiveSettings = std::map<std::string, std::string>;

struct ListenAddress {
  std::string host;
  int port = 0;
};

struct LiveOptions {
  std::optional<std::int64_t> max_bytes;  ///< Unset: half of the disk's free space at the start.
  std::optional<Nanos> hang_timeout_ns;
  std::string iteration_range;
  std::optional<ListenAddress> prometheus;

  /// Throws UsageError. Other names are ignored.
  static LiveOptions parse(const LiveSettings& settings);
};

/// Makes the observers of one aggregator. A job's own settings replace `own`, except that it cannot
/// raise the size limit or choose where to listen. Throws UsageError for a bad setting.
ObserverFactory live_observers(const LiveSettings& own);

}  // namespace dprof::aggregator
