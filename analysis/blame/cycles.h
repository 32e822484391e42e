// Finds a delay that comes back in every n-th period, as logging or a garbage collection does.
//
// Each of its periods is compared with the two beside it, so a core whose speed drifts adds no
// noise. And since the cycle says which periods to look at, their mean can stand out where no
// single one does.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/model/robust.h"

namespace dprof::analysis {

struct Cycle {
  int length = 0;
  int phase = 0;

  bool holds(int period) const { return period % length == phase; }
};

/// For each peer, the cycle that best explains what it alone does, if that adds over `least_ns` to
/// each of its periods. `judged` is ascending.
std::vector<std::optional<Cycle>> find_cycles(std::span<const Series> peers,
                                              const std::vector<int>& judged, double least_ns);

}  // namespace dprof::analysis
