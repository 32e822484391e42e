#include "analysis/graph/spell_out.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>
#include <utility>

#include "trace/errors.h"

namespace dprof::analysis::graph {
namespace {

GraphNode node_of(const Graph& graph, const Job& job, StepId id) {
  constexpr std::array<std::string_view, 7> kKinds{"host",    "sync",     "compute", "memory",
                                                   "arrival", "transfer", "meeting"};
  const Step& step = graph.steps[id];
  GraphNode node{.kind = std::string(kKinds[static_cast<std::size_t>(step.kind)]),
                 .name = graph.name_of(step) + (step.mixed ? " and others" : ""),
                 .end = {step.end_ns},
                 .work_ns = static_cast<Nanos>(step.work_ns)};
  if (step.kind != StepKind::kMeeting) {
    const RankIndex rank = graph.rank_of(id);
    node.rank = job.ranks[rank].rank;
    if (graph.on_gpu(rank, step)) {
      node.device = graph.lanes[rank][step.lane].device;
      node.stream = graph.lanes[rank][step.lane].stream;
    }
  }
  return node;
}

/// The iteration's steps, and the meetings that they wait for.
std::vector<bool> steps_in(const Graph& graph, int iteration) {
  std::vector<bool> chosen(graph.steps.size());
  for (auto id = graph.order.rbegin(); id != graph.order.rend(); ++id) {
    const Step& step = graph.steps[*id];
    if (step.kind != StepKind::kMeeting && step.iteration == iteration) {
      chosen[*id] = true;
      if (step.cause != kNoStep && graph.steps[step.cause].kind == StepKind::kMeeting) {
        chosen[step.cause] = true;
      }
    } else if (step.kind == StepKind::kMeeting && chosen[*id]) {
      for (const StepId member : graph.members_of(*id)) {
        chosen[member] = chosen[member] || graph.steps[member].kind == StepKind::kMeeting;
      }
    }
  }
  return chosen;
}

}  // namespace

IterationGraph spell_out(const Graph& graph, const Job& job, const Result& result,
                         const std::vector<Path>& paths, int iteration) {
  if (iteration >= std::ssize(graph.periods)) {
    throw UsageError(fmt::format("there is no iteration {}; the last is {}", iteration,
                                 graph.periods.size() - 1));
  }
  iteration = iteration < 0 ? graph.typical_period() : iteration;
  IterationGraph spelled{iteration,
                         result.iterations.empty() ? "" : result.iterations[iteration].name,
                         graph.periods[iteration]};
  std::set<std::pair<StepId, StepId>> critical_edges;
  std::set<StepId> critical;
  StepId previous = kNoStep;
  for (const PathStep& part : paths[iteration]) {
    critical.insert(part.step);
    critical_edges.emplace(std::exchange(previous, part.step), part.step);
  }

  const std::vector<bool> chosen = steps_in(graph, iteration);
  std::unordered_map<StepId, std::size_t> places;
  for (const StepId id : graph.order) {
    if (!chosen[id]) {
      continue;
    }
    const std::size_t place = places[id] = spelled.nodes.size();
    spelled.nodes.push_back(node_of(graph, job, id));
    spelled.nodes.back().critical = critical.contains(id);
    const auto connect = [&](StepId from, const char* kind, bool inferred = false) {
      if (const auto found = places.find(from); found != places.end()) {
        spelled.edges.push_back(
            {found->second, place, kind, inferred, critical_edges.contains({from, id})});
      }
    };
    const Step& step = graph.steps[id];
    if (step.kind == StepKind::kMeeting) {
      std::ranges::for_each(graph.members_of(id), [&](StepId member) { connect(member, "peer"); });
      continue;
    }
    connect(step.after, spelled.nodes.back().device ? "stream" : "thread");
    connect(step.host, "launch");
    const char* local = step.kind == StepKind::kSync ? "sync" : "event";
    connect(step.cause, step.kind == StepKind::kTransfer ? "peer" : local, step.inferred);
  }
  return spelled;
}

}  // namespace dprof::analysis::graph
