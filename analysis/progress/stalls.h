// Finds the operations of a recorded run that some members are stuck in, and others never entered.
#pragma once

#include <vector>

#include "analysis/model/job.h"
#include "analysis/progress/stall.h"

namespace dprof::analysis {

/// Heartbeats come once a second, so a rank that lags more behind another has lost its connection.
constexpr Nanos kHeartbeatLag = 2500 * kMillisecond;

/// Until when the rank is known to have lived. Null for an import, or after a clean exit.
std::optional<LocalTime> stuck_until(const LastSeen& seen);

/// Oldest first. Empty unless one of them is overdue.
std::vector<Stall> find_stalls(const Job& job, Nanos timeout_ns);

}  // namespace dprof::analysis
