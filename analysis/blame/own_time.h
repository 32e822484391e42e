// Each rank's own time: how long its host and its kernels took, with every wait left out.
//
// A rank that is only held up by others spends the delay waiting, so only the rank that caused it
// has more own time. Own time is a sum of durations on one clock, so clock errors cannot change it.
#pragma once

#include <array>

#include "analysis/graph/graph.h"
#include "analysis/match/roles.h"

namespace dprof::analysis {

enum class Side : std::uint8_t { kHost, kGpu };
constexpr std::array<Side, 2> kSides{Side::kHost, Side::kGpu};

/// Whose own time a node is, if anyone's.
constexpr std::optional<Side> side_of(const Node& node) {
  if (node.kind == NodeKind::kCompute || node.kind == NodeKind::kMemory) {
    return Side::kGpu;
  }
  return node.kind == NodeKind::kHost ? std::optional(Side::kHost) : std::nullopt;
}

/// A duration for each rank in each period. Floats, like the nodes' work that they sum, since there
/// are millions of them.
using RankTable = std::vector<std::vector<float>>;

/// A table for each side.
struct SideTables {
  std::array<RankTable, kSides.size()> tables;

  RankTable& operator[](Side side) { return tables[static_cast<std::size_t>(side)]; }
  const RankTable& operator[](Side side) const { return tables[static_cast<std::size_t>(side)]; }
};

/// Five numbers for each rank in each period. They are all that blame keeps of a window.
class OwnTime : public Periods {
 public:
  OwnTime() = default;
  OwnTime(const Graph& graph, const Job& job, const Roles& roles);

  void append(const OwnTime& later);

  /// NaN for a period that the rank did not record whole.
  Series of(RankIndex rank, Side side) const;
  std::vector<Series> of(std::span<const RankIndex> ranks, Side side) const;
  double in_period(RankIndex rank, Side side, int period) const { return own_[side][rank][period]; }
  /// The part of each host's time that lies in calls and in short gaps between them.
  std::vector<Series> launching(std::span<const RankIndex> ranks) const;
  /// The waiting of other ranks that was traced back to this one. It is at most its excess.
  std::span<const float> waited_for(RankIndex rank, Side side) const {
    return waited_for_[side][rank];
  }

  /// The one of `ranks`, other than `except`, that stays nearest to their median throughout.
  std::optional<RankIndex> typical_rank(std::span<const RankIndex> ranks, Side side,
                                        RankIndex except) const;

 private:
  /// Each rank's time over the least that it could be held to.
  RankTable possible_excess(const Roles& roles, Side side) const;

  SideTables own_;
  SideTables waited_for_;
  RankTable launching_;
};

}  // namespace dprof::analysis
