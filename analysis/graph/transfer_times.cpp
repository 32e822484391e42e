#include "analysis/graph/transfer_times.h"

#include <algorithm>
#include <map>

#include "analysis/graph/clock_errors.h"
#include "trace/median.h"

namespace dprof::analysis::graph {
namespace {

/// The step of a rank that a meeting last waited for; any other step is its own.
StepId last_arrival(const Graph& graph, StepId step) {
  while (graph.steps[step].kind == StepKind::kMeeting) {
    step = graph.steps[step].cause;
  }
  return step;
}

/// A rank whose clock is ahead can seem to be last, and the wait for the true last to be transfer.
void find_true_last_arrivals(const ClockErrors& errors, Graph& graph) {
  for (StepId meeting = graph.first_step.back(); meeting < graph.steps.size(); ++meeting) {
    graph.steps[meeting].cause = std::ranges::max(
        graph.members_of(meeting), {},
        [&](StepId member) { return errors.true_end(last_arrival(graph, member)); });
  }
}

}  // namespace

bool waits_for_everyone(Function function) {
  return function == Function::kAllReduce || function == Function::kAllGather ||
         function == Function::kReduceScatter || function == Function::kAllToAll ||
         function == Function::kBarrier;
}

void separate_waits(const Job& job, Graph& graph) {
  const ClockErrors errors(job, graph);
  if (errors.any()) {
    find_true_last_arrivals(errors, graph);
  }
  for (RankIndex rank = 0; rank < graph.rank_count(); ++rank) {
    for (StepId id = graph.first_step[rank]; id < graph.first_step[rank + 1]; ++id) {
      Step& step = graph.steps[id];
      if (step.kind != StepKind::kTransfer || step.cause == kNoStep) {
        continue;
      }
      const StepId last = last_arrival(graph, step.cause);
      const Nanos error = errors.between(graph.rank_of(last), rank, last == step.cause);
      const Nanos own = graph.steps[step.after].end_ns;
      const Nanos peers = graph.steps[last].end_ns;
      const Nanos released = std::min(peers + error, step.end_ns);
      step.binding = released > own ? Binding::kCause : Binding::kAfter;
      // The last to reach a meeting can change in a replay, and the error with it.
      step.lag_ns = last == step.cause ? static_cast<float>(released - peers) : 0;
      step.work_ns = static_cast<float>(std::max<Nanos>(0, step.end_ns - std::max(own, released)));
    }
  }
}

void excuse_lost_waits(const Job& job, Graph& graph) {
  for (Step& step : graph.steps) {
    if (step.kind == StepKind::kTransfer && step.cause == kNoStep && step.work_ns >= kStallNs) {
      step.work_ns = 0;
    }
    step.lag_ns = step.stalled() ? 0 : step.lag_ns;
  }
  // An operation that lacks a member may have waited for it, so it keeps only the usual time.
  std::map<std::pair<Function, std::int64_t>, std::vector<float>> times;
  std::map<std::pair<Function, std::int64_t>, std::vector<StepId>> doubtful;
  std::vector<Graph::RankStep> transfers;
  for (const JointOperation& operation : job.operations) {
    graph.gather_transfers(job, operation, transfers);
    const Signature& what = job.signature(job.members_of(operation).front());
    if (transfers.size() > 1) {
      times[{what.function, what.bytes}].push_back(graph.steps[transfers.back().second].work_ns);
    }
    if (transfers.size() > 1 &&
        (operation.state != MatchState::kMatched || transfers.size() < operation.member_count)) {
      std::ranges::transform(transfers, std::back_inserter(doubtful[{what.function, what.bytes}]),
                             [](auto transfer) { return transfer.second; });
    }
  }
  for (const auto& [kind, steps] : doubtful) {
    const float usual_ns = median(times[kind]).value_or(0);
    for (const StepId step : steps) {
      graph.steps[step].work_ns = std::min(graph.steps[step].work_ns, usual_ns);
    }
  }
}

}  // namespace dprof::analysis::graph
