// Names the ranks whose own time makes the job wait, and prices their faults.
//
// Three tests must agree: the rank's own time stands out from its peers' and from the job's jitter;
// it then reaches its exchanges later than the others, or would once they are fixed; and a replay
// without the excess ends sooner.
#pragma once

#include <vector>

#include "analysis/graph/detail.h"
#include "analysis/graph/own_time.h"
#include "analysis/graph/roles.h"

namespace dprof::analysis::graph {

/// A straggler is worth naming at a lower price than a habit, since it is usually easy to remove.
constexpr double kWorthBlamingShare = 0.02;

/// Ranks that are late in the same iterations, and on the same side.
struct Culprits {
  std::vector<RankIndex> ranks;  ///< Ascending.
  std::vector<int> iterations;
  Excess worst;                   ///< Of the rank that is latest.
  std::vector<Overrun> overruns;  ///< Of all of them.
  Nanos gain_ns = 0;
};

struct Blame {
  Roles roles;
  OwnTime own_time;
  Sharing sharing = Sharing::kNone;  ///< kPossible only if time slices show as well.
  std::vector<Culprits> stragglers;
  Nanos joint_gain_ns = 0;             ///< Of fixing all stragglers.
  std::vector<Culprits> heavy_stages;  ///< At most one entry: stages with more work than others.

  bool shared_gpu() const { return sharing != Sharing::kNone; }
  /// What separates a rank from its peers' median, whether or not that stands out.
  Excess excess_of(RankIndex rank, Side side) const;
  void mend_stragglers(Scenario& scenario) const;
};

Blame assign_blame(const Graph& graph, const Job& job, const Replay& replay, const Detail& detail);

}  // namespace dprof::analysis::graph
