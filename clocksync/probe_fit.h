// Aligns clocks from their two-way probes of an aggregator. README.md, beside this, gives the
// method.
#pragma once

#include <map>
#include <string>

#include "clocksync/clock_model.h"
#include "trace/run.h"

namespace dprof::clocksync {

/// A fit, relative to `reference`, for every other `Process::clock` that a chain of probes joins
/// to it. The chain may pass through clocks that no rank reads. Each fit's bound holds from the
/// first to the last event on its clock.
std::map<std::string, ClockFit> fit_from_probes(const Run& run, const std::string& reference);

/// For each `Process::host` that sent probes, the median time that one spent on the network.
std::map<std::string, Nanos> median_round_trips(const Run& run);

}  // namespace dprof::clocksync
