// What a finding rule is given. A rule is one file here and one line in `rules.cpp`.
#pragma once

#include <span>
#include <vector>

#include "analysis/job.h"
#include "analysis/result.h"
#include "trace/run.h"

namespace dprof::analysis::graph {
class Replay;
struct Graph;
struct Blame;
}  // namespace dprof::analysis::graph

namespace dprof::analysis::findings {

/// A smaller gain is lost in the variation between two runs of one job.
constexpr double kWorthwhileShare = 0.03;

struct Case {
  const Run& run;
  const Job& job;
  const Result& result;  ///< Unfiltered, with its critical paths.
  const graph::Graph& graph;
  const graph::Replay& replay;
  const graph::Blame& blame;

  /// The gain if every operation with a member among `ranks` (all, if it is empty) moved its data
  /// `speedup` times as fast. With `during`, which ascends, only transfers that touch it change.
  Nanos gain_from_faster_transfers(std::span<const Rank> ranks, double speedup,
                                   std::span<const AlignedInterval> during = {}) const;

  /// Sets the finding's gain. False if that is under `least_share` of the run: do not report it.
  bool price(Finding& finding, Nanos gain_ns, double least_share = kWorthwhileShare) const;
};

/// A finding that names no iterations is given all of them.
using Rule = std::vector<Finding> (*)(const Case& job);

/// The findings of every rule.
std::vector<Finding> apply_rules(const Case& job);

/// "18%" or "3.4%": the gain of a priced finding, for its message.
std::string saving(const Finding& finding);

}  // namespace dprof::analysis::findings
