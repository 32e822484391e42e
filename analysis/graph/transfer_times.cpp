#include "analysis/graph/transfer_times.h"

#include <algorithm>
#include <map>

#include "trace/median.h"

namespace dprof::analysis::graph {
namespace {

using RankStep = std::pair<RankIndex, StepId>;

/// The transfer steps of an operation's members, with their ranks.
void gather_transfers(const Job& job, const Graph& graph, const JointOperation& operation,
                      std::vector<RankStep>& transfers) {
  transfers.clear();
  for (const EntryRef member : job.members_of(operation)) {
    if (const StepId step = graph.steps_of(job, member).transfer; step != kNoStep) {
      transfers.emplace_back(member.rank, step);
    }
  }
}

/// How much later one clock sees a moment than another does. Causality can leave a clock off by as
/// much as a straggler's lateness, and that would pass for transfer time.
class ClockErrors {
 public:
  ClockErrors(const Job& job, const Graph& graph)
      : job_(job), graph_(graph), samples_(job.fits.size()), by_collectives_(job.fits.size()) {
    using clocksync::ClockFit;
    if (std::ranges::count(job.fits, clocksync::Method::kCollectives, &ClockFit::method) == 0) {
      return;
    }
    for (const JointOperation& operation : job.operations) {
      gather_transfers(job, graph, operation, transfers_);
      const Function function = job.signature(job.members_of(operation).front()).function;
      if (std::ranges::all_of(transfers_,
                              [&](auto each) { return clock(each) == clock(transfers_[0]); })) {
        continue;
      }
      if (waits_for_everyone(function)) {
        add_collective();
      } else if (function == Function::kSend) {
        add_message(transfers_[0], transfers_[1]);
      }
    }
    std::ranges::transform(samples_, by_collectives_.begin(), [](std::vector<Nanos>& sample) {
      return median(std::move(sample)).value_or(0);
    });
  }

  /// A collective ends at about one time everywhere, and a receive that waited ends with its send.
  Nanos between(RankIndex peer, RankIndex rank, bool by_message) const {
    const std::uint32_t from = job_.fit_index[peer];
    const std::uint32_t to = job_.fit_index[rank];
    Nanos error = by_collectives_[to] - by_collectives_[from];
    if (by_message && by_messages_.contains({from, to})) {
      error = by_messages_.at({from, to});
    } else if (by_message && by_messages_.contains({to, from})) {
      error = -by_messages_.at({to, from});
    }
    const Nanos doubt = job_.uncertainty_ns(rank, peer).value_or(0);
    return std::clamp(error, -doubt, doubt);
  }

 private:
  std::uint32_t clock(RankStep transfer) const { return job_.fit_index[transfer.first]; }
  Nanos end(RankStep transfer) const { return graph_.steps[transfer.second].end_ns; }

  Nanos stay(RankStep transfer) const {
    return end(transfer) - graph_.steps[graph_.steps[transfer.second].after].end_ns;
  }

  void add_message(RankStep send, RankStep receive) {
    // A receive that finds its message ready takes about as long as the send.
    constexpr Nanos kWaitedRatio = 10;
    if (stay(receive) > kWaitedRatio * stay(send) + kStallNs) {
      const Nanos delay = end(receive) - end(send);
      Nanos& least = by_messages_.try_emplace({clock(send), clock(receive)}, delay).first->second;
      least = std::min(least, delay);
    }
  }

  void add_collective() {
    std::vector<Nanos> ends(transfers_.size());
    std::ranges::transform(transfers_, ends.begin(), [&](RankStep each) { return end(each); });
    const Nanos usual = median(std::move(ends)).value_or(0);
    for (const RankStep& transfer : transfers_) {
      samples_[clock(transfer)].push_back(end(transfer) - usual);
    }
  }

  const Job& job_;
  const Graph& graph_;
  std::vector<RankStep> transfers_;
  std::vector<std::vector<Nanos>> samples_;  ///< By clock.
  std::vector<Nanos> by_collectives_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, Nanos> by_messages_;
};

}  // namespace

bool waits_for_everyone(Function function) {
  return function == Function::kAllReduce || function == Function::kAllGather ||
         function == Function::kReduceScatter || function == Function::kAllToAll ||
         function == Function::kBarrier;
}

void separate_waits(const Job& job, Graph& graph) {
  const ClockErrors errors(job, graph);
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
  std::vector<RankStep> transfers;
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
