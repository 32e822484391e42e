// The steps of `summarise_fabric`: slow links, detours and the traffic between ranks.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/fabric/port_history.h"
#include "analysis/model/fabric_summary.h"

namespace dprof::analysis {

/// At most one for each port. `round_trips` has each host's median clock probe.
std::vector<SlowLink> find_slow_links(const std::vector<PortHistory>& ports,
                                      const std::map<std::string, Nanos>& round_trips);

std::vector<Detour> find_detours(const std::vector<PortHistory>& ports);

/// Fills in `traffic`, `transfer_sizes` and `slow_peer`.
void summarise_peer_traffic(const Run& run, const clocksync::ClockModel& clocks,
                            AlignedInterval within, FabricSummary& summary);

/// The names of the bits in a value of metric::kThrottleReasons.
std::vector<std::string> throttle_reason_names(std::int64_t bits);

}  // namespace dprof::analysis
