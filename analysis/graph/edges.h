// Adds the edges between ranks. These are the steps of `join_graphs`, in the order of their use.
#pragma once

#include "analysis/graph/graph.h"

namespace dprof::analysis {

/// Gives each matched transfer its cause, and adds the sync points.
void connect_collectives(const Job& job, Graph& graph);

/// For MPI's fences and neighbourhood collectives, of which only the time is recorded. Each is
/// taken to have waited for the last rank to enter a call of its name while it lasted.
void connect_timed_calls(const Job& job, Graph& graph);

/// Fills in `order`. An edge that would close a cycle is left out, and counted if it ends in
/// `core`.
void sort_nodes(Graph& graph, AlignedInterval core);

/// Where events were lost, a long delay that nothing explains is most likely a wait for one of
/// them, and a replay must not be held to it. Ranks that lost nothing keep theirs.
void excuse_lost_waits(const Job& job, std::int64_t lost_events, Graph& graph);

}  // namespace dprof::analysis
