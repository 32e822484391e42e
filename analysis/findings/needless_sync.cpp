// A host that waits for its GPU in the middle of a step, and so cannot launch ahead.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/findings/rule.h"
#include "analysis/graph/label_table.h"

namespace dprof::analysis::findings {
namespace {

/// The syncs of a rank but the last of each iteration, which paces the loop, and those directly
/// before an MPI call, which needs the data.
std::vector<graph::StepId> avoidable_syncs(const graph::Graph& graph, RankIndex rank) {
  std::vector<graph::StepId> syncs;
  std::int32_t paced_iteration = -1;
  bool needed = false;
  for (graph::StepId id = graph.first_step[rank + 1]; id-- > graph.first_step[rank];) {
    const graph::Step& step = graph.steps[id];
    if (step.iteration < 0 || graph.on_gpu(rank, step)) {
      continue;
    }
    if (step.kind == graph::StepKind::kSync && graph.name_of(step) != graph::kFullQueue) {
      if (!needed && step.iteration == paced_iteration) {
        syncs.push_back(id);
      }
      // A wait for several streams is a chain of steps, which stand or fall together.
      const bool chained =
          step.after != graph::kNoStep && graph.steps[step.after].kind == graph::StepKind::kSync;
      paced_iteration = chained ? paced_iteration : step.iteration;
      needed = needed && chained;
    }
    needed = needed || step.kind == graph::StepKind::kTransfer;
  }
  return syncs;
}

}  // namespace

std::vector<Finding> needless_sync(const Case& job) {
  graph::Scenario scenario(job.graph);
  Finding finding{.kind = "needless_sync",
                  .advice =
                      "Keep values on the GPU until the step ends: .item(), .cpu(), printing "
                      "a tensor and indexing by a mask all wait. Order streams with events."};
  std::map<std::uint32_t, double> blocked_by_call;
  double most = 0;
  for (RankIndex rank = 0; rank < job.job.ranks.size(); ++rank) {
    double blocking = 0;
    for (const graph::StepId id : avoidable_syncs(job.graph, rank)) {
      const graph::Step& sync = job.graph.steps[id];
      scenario.release(id);
      if (sync.binding == graph::Binding::kCause && sync.after != graph::kNoStep) {
        blocking += 1;
        blocked_by_call[sync.label] +=
            static_cast<double>(sync.end_ns - job.graph.steps[sync.after].end_ns);
      }
    }
    most = std::max(most, blocking);
    if (blocking > 0) {
      finding.ranks.push_back(job.job.ranks[rank].rank);
    }
  }
  if (finding.ranks.empty() || !job.price(finding, job.gain_beyond_stragglers(scenario))) {
    return {};
  }
  const auto [label, ns] =
      *std::ranges::max_element(blocked_by_call, {}, [](auto pair) { return pair.second; });
  const graph::Label& call = job.graph.labels[label];
  const std::string_view range = job.range_name(call.parent);
  finding.message = fmt::format(
      "The host stops for its GPU {}, longest in {}{}; launching ahead instead saves {}.",
      job.each_step(most, job.per_iteration(most) > 1 ? "times" : "time"), quoted_name(call.name),
      range.empty() ? "" : " within " + quoted_name(range), saving(finding));
  finding.evidence = {fmt::format("a rank is blocked there for {}",
                                  job.each_step(ns / static_cast<double>(finding.ranks.size())))};
  return {finding};
}

}  // namespace dprof::analysis::findings
