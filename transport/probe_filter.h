// Chooses which of a prober's round trips are worth storing.
#pragma once

#include <optional>
#include <vector>

#include "trace/facts.h"

namespace dprof::transport {

/// Keeps the quickest of every few. Once a run has gone on for a while it keeps one a second, and
/// those around a change of drift, since probes are never evicted.
class ProbeFilter {
 public:
  void add(const ClockProbe& probe);
  /// Those chosen since the last call. With `flush`, the newest is among them.
  std::vector<ClockProbe> take(bool flush);

 private:
  void consider(const ClockProbe& probe);
  void keep(const ClockProbe& probe);
  bool breaks_trend(const ClockProbe& probe) const;

  std::optional<ClockProbe> quickest_;
  LocalTime round_start_;
  std::optional<ClockProbe> passed_over_;
  ClockProbe last_kept_;
  ClockProbe earlier_kept_;
  std::size_t kept_count_ = 0;
  std::vector<ClockProbe> chosen_;
};

}  // namespace dprof::transport
