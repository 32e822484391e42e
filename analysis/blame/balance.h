// The scenario in which some ranks share their work evenly. None of it is removed.
#pragma once

#include "analysis/blame/own_time.h"
#include "analysis/replay/replay.h"

namespace dprof::analysis {

/// Gives each of `ranks` their mean work on one side: between the same two calls where all make as
/// many calls, and otherwise, or across the stages of a pipeline, in each period. The tokens that
/// experts exchange are spread with their work.
void balance(const Job& job, const Graph& graph, const Roles& roles,
             std::span<const RankIndex> ranks, Side side, Scenario& scenario);

}  // namespace dprof::analysis
