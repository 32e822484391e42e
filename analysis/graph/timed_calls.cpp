#include "analysis/graph/timed_calls.h"

#include <algorithm>
#include <map>

namespace dprof::analysis::graph {
namespace {

bool waits_unseen(std::string_view call) {
  return call == "MPI_Win_fence" || call.starts_with("MPI_Neighbor_");
}

void connect_alike(const Job& job, std::vector<StepId>& calls, Graph& graph) {
  const auto entered = [&](StepId call) { return graph.steps[graph.steps[call].after].end_ns; };
  std::ranges::stable_sort(calls, {}, entered);
  std::map<StepId, Nanos> longest_waits;
  for (const StepId call : calls) {
    Step& step = graph.steps[call];
    const StepId last = std::ranges::upper_bound(calls, step.end_ns, {}, entered)[-1];
    const std::optional<Nanos> doubt = job.uncertainty_ns(graph.rank_of(call), graph.rank_of(last));
    const Nanos waited = entered(last) - entered(call) - doubt.value_or(0);
    if (doubt && waited >= kStallNs && graph.rank_of(last) != graph.rank_of(call)) {
      step.cause = graph.steps[last].after;
      step.inferred = true;
      longest_waits[last] = std::max(longest_waits[last], waited);
    }
  }
  for (const auto& [call, waited] : longest_waits) {
    graph.add_lateness(graph.rank_of(call), call, waited);
  }
}

}  // namespace

void connect_timed_calls(const Job& job, Graph& graph) {
  if (std::ranges::none_of(graph.labels, waits_unseen, &Label::name)) {
    return;
  }
  std::map<std::string_view, std::vector<StepId>> by_name;
  for (StepId id = 0; id < graph.first_step.back(); ++id) {
    const Step& step = graph.steps[id];
    if (step.kind == StepKind::kTransfer && waits_unseen(graph.name_of(step))) {
      by_name[graph.name_of(step)].push_back(id);
    }
  }
  for (auto& [name, calls] : by_name) {
    connect_alike(job, calls, graph);
  }
}

}  // namespace dprof::analysis::graph
