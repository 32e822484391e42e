// Names the ranks whose own time makes the job wait, and estimates the gain of fixing them.
//
// A straggler's own time stands out from its peers' (`outliers.h`), other ranks' waits are traced
// back to that excess (`wait_tracing.h`), and a replay without it ends sooner (`delays.h`). The
// waits and the gain must each reach the least gain.
#pragma once

#include <vector>

#include "analysis/blame/delays.h"
#include "analysis/blame/gpu_sharing.h"
#include "analysis/blame/outliers.h"
#include "analysis/graph/kernel_profile.h"

namespace dprof::analysis {

/// The least gain of a finding, as a share of a step. A smaller one is lost in the variation
/// between two runs of one job.
constexpr double kWorthwhileShare = 0.03;

/// Ranks that are late in the same iterations, and on the same side.
struct StragglerGroup {
  std::vector<RankIndex> ranks;  ///< Ascending.
  std::vector<int> iterations;
  std::vector<Excess> excesses;  ///< The first is that of the rank that is latest.
  Gain gain;                     ///< Of fixing this group alone.
  bool is_hidden = false;        ///< It gains enough only once the other groups are fixed.
  /// Of spreading a persistent excess over the ranks' peers, where it cannot be removed.
  std::optional<Gain> spread_gain;

  const Excess& worst() const { return excesses.front(); }
  /// What its step gain is counted in. An occasional delay is what makes its steps slow.
  Basis basis() const { return worst().is_persistent ? Basis::kSteady : Basis::kSettled; }
};

/// The verdict on one window, or on the whole run.
struct Blame {
  Roles roles;
  std::vector<bool> has_gpu;  ///< For each rank.
  OwnTime own_time;
  Bases bases;
  GpuSharing gpu_sharing = GpuSharing::kNone;
  std::vector<StragglerGroup> stragglers;
  Gain joint_gain;                             ///< Of fixing all stragglers.
  std::optional<StragglerGroup> heavy_stages;  ///< Stages with more work than the others.

  bool is_time_sliced() const {
    return gpu_sharing == GpuSharing::kTimeSlices || gpu_sharing == GpuSharing::kLikelyTimeSlices;
  }
  const Role& role_of(RankIndex rank) const;
  /// What separates a rank from its peers' median, whether or not that stands out.
  Excess excess_of(RankIndex rank, Side side) const;
  /// Spreads the work of each role over its ranks, and that of a pipeline over all of its stages.
  void balance(const Job& job, const Graph& graph, Scenario& scenario) const;
};

/// Removes the excesses of all groups but `spared`.
Fix fix_of(std::span<const StragglerGroup> groups, const StragglerGroup* spared = nullptr);

}  // namespace dprof::analysis
