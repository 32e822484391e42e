// Where a rank left the order of calls that it had kept until then.
//
// A deadlock is symmetric: each rank waits for another. But a training loop repeats its calls, so
// the rank that skipped or added one is the rank that breaks its own pattern.
#pragma once

#include <optional>
#include <span>

#include "analysis/progress/dumps.h"

namespace dprof::analysis {

/// Places among a rank's calls.
struct Departure {
  std::size_t call = 0;
  std::size_t usual = 0;  ///< An earlier call, from where it went until then.
};

/// The departure in the round of its loop in which the rank is stuck, if there is one. `calls` end
/// with the first that did not finish.
std::optional<Departure> find_departure(std::span<const CallSite> calls);

}  // namespace dprof::analysis
