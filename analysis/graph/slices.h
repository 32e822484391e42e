// Locates a point in a rank's work by the number of communication calls started before it. Peers
// make the same calls, so "after call 12" is the same point on each, whatever their clocks say. A
// run without iterations is cut into slices at such points.
#pragma once

#include "analysis/graph/graph.h"

namespace dprof::analysis {

/// Enough to tell a repeated delay from a single one, and start-up from the rest.
constexpr int kSlicesInWindow = 16;

struct CallPlaces {
  /// For each of the rank's nodes, the calls started in its period before it, or before its launch.
  std::vector<std::int32_t> before;
  std::vector<std::int32_t> in_period;
};

CallPlaces count_calls(const Graph& graph, RankIndex rank);

/// Cuts the one period of a window without iterations into slices, each with an equal share of
/// every rank's calls. They stand in for iterations wherever ranks are compared.
void cut_into_slices(Graph& graph);

}  // namespace dprof::analysis
