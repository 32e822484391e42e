#include "analysis/graph/transfer_times.h"

#include <algorithm>
#include <map>

#include "trace/median.h"

namespace dprof::analysis::graph {
namespace {

/// The transfer steps of an operation's members, with their ranks.
void gather_transfers(const Job& job, const Graph& graph, const JointOperation& operation,
                      std::vector<std::pair<RankIndex, StepId>>& transfers) {
  transfers.clear();
  for (const EntryRef member : job.members_of(operation)) {
    if (const StepId step = graph.steps_of(job, member).transfer; step != kNoStep) {
      transfers.emplace_back(member.rank, step);
    }
  }
}

/// For each clock, how much later than the others it usually sees a collective end. Causality can
/// leave a clock off by as much as a straggler's lateness, which would pass for transfer time.
std::vector<Nanos> end_biases(const Job& job, const Graph& graph) {
  std::vector<Nanos> biases(job.fits.size());
  if (std::ranges::count(job.fits, clocksync::Method::kCollectives, &clocksync::ClockFit::method) ==
      0) {
    return biases;
  }
  std::vector<std::vector<Nanos>> samples(job.fits.size());
  std::vector<std::pair<RankIndex, StepId>> transfers;
  std::vector<Nanos> ends;
  for (const JointOperation& operation : job.operations) {
    gather_transfers(job, graph, operation, transfers);
    const auto on_other_clock = [&](auto transfer) {
      return job.fit_index[transfer.first] != job.fit_index[transfers.front().first];
    };
    if (!waits_for_everyone(job.signature(job.members_of(operation).front()).function) ||
        std::ranges::none_of(transfers, on_other_clock)) {
      continue;
    }
    ends.clear();
    for (const auto& [rank, step] : transfers) {
      ends.push_back(graph.steps[step].end_ns);
    }
    const Nanos usual = median(ends).value_or(0);
    for (const auto& [rank, step] : transfers) {
      samples[job.fit_index[rank]].push_back(graph.steps[step].end_ns - usual);
    }
  }
  std::ranges::transform(samples, biases.begin(), [](std::vector<Nanos>& sample) {
    return median(std::move(sample)).value_or(0);
  });
  return biases;
}

}  // namespace

bool waits_for_everyone(Function function) {
  return function == Function::kAllReduce || function == Function::kAllGather ||
         function == Function::kReduceScatter || function == Function::kAllToAll ||
         function == Function::kBarrier;
}

void separate_waits(const Job& job, Graph& graph) {
  const std::vector<Nanos> biases = end_biases(job, graph);
  for (RankIndex rank = 0; rank < graph.rank_count(); ++rank) {
    for (StepId id = graph.first_step[rank]; id < graph.first_step[rank + 1]; ++id) {
      Step& step = graph.steps[id];
      if (step.kind != StepKind::kTransfer || step.cause == kNoStep) {
        continue;
      }
      StepId last = step.cause;
      while (graph.steps[last].kind == StepKind::kMeeting) {
        last = graph.steps[last].cause;
      }
      const RankIndex peer = graph.rank_of(last);
      const Nanos doubt = job.uncertainty_ns(rank, peer).value_or(0);
      const Nanos bias = biases[job.fit_index[rank]] - biases[job.fit_index[peer]];
      const Nanos own = graph.steps[step.after].end_ns;
      const Nanos peers = graph.steps[last].end_ns;
      const Nanos ready = std::max(own, peers + std::clamp(bias, -doubt, doubt));
      step.binding = peers > own ? Binding::kCause : Binding::kAfter;
      step.work_ns = static_cast<float>(std::max<Nanos>(0, step.end_ns - ready));
    }
  }
}

void excuse_lost_waits(const Job& job, Graph& graph) {
  for (Step& step : graph.steps) {
    if (step.kind == StepKind::kTransfer && step.cause == kNoStep && step.work_ns >= kStallNs) {
      step.work_ns = 0;
    }
    step.lag_ns = step.lag_ns >= kStallNs ? 0 : step.lag_ns;
  }
  // An operation that lacks a member may have waited for it, so it keeps only the usual time.
  std::map<std::pair<Function, std::int64_t>, std::vector<float>> times;
  std::map<std::pair<Function, std::int64_t>, std::vector<StepId>> doubtful;
  std::vector<std::pair<RankIndex, StepId>> transfers;
  for (const JointOperation& operation : job.operations) {
    gather_transfers(job, graph, operation, transfers);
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
