#include "analysis/graph/meetings.h"

#include <algorithm>
#include <array>
#include <set>

#include "analysis/graph/timed_calls.h"
#include "analysis/graph/transfer_times.h"

namespace dprof::analysis::graph {
namespace {

class Connector {
 public:
  Connector(const Job& job, Graph& graph) : job_(job), graph_(graph) {}

  void connect() {
    for (const JointOperation& operation : job_.operations) {
      if (gather(operation) && is_send() && end(seats_[0].transfer) < end(seats_[1].arrival)) {
        buffered_.insert(size_class());
      }
    }
    for (const JointOperation& operation : job_.operations) {
      if (gather(operation)) {
        is_send() ? connect_pair() : connect_collective();
        note_lateness();
        note_late_calls();
      }
    }
    join_causes();
  }

 private:
  struct Seat {
    EntryRef member;
    StepId arrival = kNoStep;
    StepId transfer = kNoStep;
  };

  Nanos end(StepId step) const { return graph_.steps[step].end_ns; }
  /// For MPI, the start of the call that completed it, which may be later than its arrival.
  StepId entry(const Seat& seat) const { return graph_.steps[seat.transfer].after; }
  const Signature& signature() const { return job_.signature(seats_[0].member); }
  bool is_send() const { return signature().function == Function::kSend && seats_.size() == 2; }
  std::pair<CommunicatorId, std::int64_t> size_class() const {
    return {signature().communicator, signature().bytes};
  }

  bool gather(const JointOperation& operation) {
    seats_.clear();
    for (const EntryRef member : job_.members_of(operation)) {
      const ExchangeSteps steps = graph_.steps_of(job_, member);
      if (steps.arrival != kNoStep && steps.transfer != kNoStep) {
        seats_.push_back({member, steps.arrival, steps.transfer});
      }
    }
    return seats_.size() > 1;
  }

  void link(StepId transfer, StepId cause) {
    StepId& known = graph_.steps[transfer].cause;
    if (known == kNoStep) {
      known = cause;
    } else if (known != cause) {
      further_causes_.emplace_back(transfer, cause);
    }
  }

  /// Makes a meeting of the members added since the last one.
  StepId close_meeting() {
    const auto last =
        std::max_element(graph_.members.begin() + graph_.first_member.back(), graph_.members.end(),
                         [&](StepId a, StepId b) { return end(a) < end(b); });
    graph_.first_member.push_back(static_cast<std::uint32_t>(graph_.members.size()));
    graph_.steps.push_back(Step{.end_ns = end(*last),
                                .cause = *last,
                                .iteration = graph_.steps[*last].iteration,
                                .kind = StepKind::kMeeting,
                                .binding = Binding::kCause});
    return static_cast<StepId>(graph_.steps.size() - 1);
  }

  Nanos doubt(const Seat& a, const Seat& b) const {
    return job_.uncertainty_ns(a.member.rank, b.member.rank).value_or(0);
  }

  /// A receive waits for its send. A send waits for its receive, unless such sends are buffered.
  void connect_pair() {
    for (const bool sends : {true, false}) {
      const Seat& own = seats_[sends ? 0 : 1];
      const Seat& peer = seats_[sends ? 1 : 0];
      const bool waited = end(peer.arrival) > end(entry(own));
      if (end(peer.arrival) > end(own.transfer) + (sends ? 0 : doubt(own, peer) + kStallNs) ||
          (sends && !waited && buffered_.contains(size_class()))) {
        continue;
      }
      // MPI may move data only while the peer is in a call of its own.
      const bool needed_call =
          end(entry(peer)) > end(entry(own)) && end(entry(peer)) <= end(own.transfer);
      link(own.transfer, needed_call ? entry(peer) : peer.arrival);
    }
  }

  void connect_collective() {
    bool completed_later = false;
    for (const Seat& seat : seats_) {
      graph_.members.push_back(seat.arrival);
      completed_later = completed_later || entry(seat) != seat.arrival;
    }
    const StepId arrived = close_meeting();
    StepId entered = arrived;
    if (completed_later) {
      for (const Seat& seat : seats_) {
        graph_.members.push_back(entry(seat));
      }
      entered = close_meeting();
    }
    const bool everyone = waits_for_everyone(signature().function);
    std::stable_sort(seats_.begin(), seats_.end(),
                     [&](const Seat& a, const Seat& b) { return end(a.arrival) < end(b.arrival); });
    std::vector<StepId> entries;
    if (completed_later) {
      const std::span<const StepId> all = graph_.members_of(entered);
      entries.assign(all.begin(), all.end());
      std::ranges::stable_sort(entries, {}, [&](StepId step) { return end(step); });
    }
    for (const Seat& seat : seats_) {
      const Nanos left = end(seat.transfer);
      const auto too_late =
          std::ranges::upper_bound(entries, left, {}, [&](StepId step) { return end(step); });
      if (left >= end(entered)) {
        link(seat.transfer, entered);
      } else if (too_late != entries.begin() &&
                 end(too_late[-1]) > std::max(end(arrived), end(entry(seat)))) {
        // It needed the calls of only some members, and of those this one came last.
        link(seat.transfer, arrived);
        link(seat.transfer, too_late[-1]);
      } else if (left + (everyone ? doubt(seat, seats_.back()) + kStallNs : 0) >= end(arrived)) {
        link(seat.transfer, arrived);
      } else {
        const auto later = std::partition_point(
            seats_.begin(), seats_.end(), [&](const Seat& it) { return end(it.arrival) <= left; });
        link(seat.transfer, later == seats_.begin() ? seat.arrival : later[-1].arrival);
      }
    }
  }

  void note_lateness() {
    if (end(seats_[0].arrival) > end(seats_[1].arrival)) {
      std::swap(seats_[0], seats_[1]);
    }
    const Seat& typical = seats_[(seats_.size() - 1) / 2];
    for (const Seat& seat : seats_) {
      const std::optional<Nanos> bound = job_.uncertainty_ns(seat.member.rank, typical.member.rank);
      // Within the clocks' doubt, the peer's longer stay in the exchange still shows its wait.
      const Nanos by_clock = end(seat.arrival) - end(typical.arrival) - bound.value_or(0);
      const Nanos by_stay = waits_for_everyone(signature().function)
                                ? end(typical.transfer) - end(typical.arrival) -
                                      (end(seat.transfer) - end(seat.arrival))
                                : 0;
      if (bound) {
        graph_.add_lateness(seat.member.rank, seat.arrival,
                            std::max<Nanos>(by_clock, *bound > 0 ? by_stay : 0));
      }
    }
  }

  /// An operation that began on time can still wait for a rank to call MPI again and move its data.
  void note_late_calls() {
    const auto entered = [&](const Seat& seat) { return end(entry(seat)); };
    if (std::ranges::all_of(seats_,
                            [&](const Seat& seat) { return entry(seat) == seat.arrival; })) {
      return;
    }
    std::ranges::stable_sort(seats_, {}, entered);
    const Seat& typical = seats_[(seats_.size() - 1) / 2];
    for (const Seat& seat : seats_) {
      const Nanos waited = std::min(entered(seat), end(typical.transfer)) -
                           std::max(entered(typical), end(seat.arrival)) - doubt(seat, typical);
      graph_.add_lateness(seat.member.rank, seat.transfer, waited);
    }
  }

  /// A transfer that completes several operations waits for a meeting of their causes.
  void join_causes() {
    std::sort(further_causes_.begin(), further_causes_.end());
    for (auto link = further_causes_.begin(); link != further_causes_.end();) {
      const StepId transfer = link->first;
      graph_.members.push_back(graph_.steps[transfer].cause);
      for (; link != further_causes_.end() && link->first == transfer; ++link) {
        graph_.members.push_back(link->second);
      }
      const StepId meeting = close_meeting();
      graph_.steps[transfer].cause = meeting;
    }
  }

  const Job& job_;
  Graph& graph_;
  std::vector<Seat> seats_;
  std::set<std::pair<CommunicatorId, std::int64_t>> buffered_;
  std::vector<std::pair<StepId, StepId>> further_causes_;
};

/// A depth-first sort. No rank has a cycle of its own, so any cycle runs through a transfer's
/// cause, which is then cut.
class Sorter {
 public:
  explicit Sorter(Graph& graph) : graph_(graph), states_(graph.steps.size(), State::kNew) {}

  void sort() {
    graph_.order.reserve(graph_.steps.size());
    for (StepId root = 0; root < graph_.steps.size(); ++root) {
      if (states_[root] == State::kNew) {
        enter(root);
      }
      while (!path_.empty()) {
        proceed();
      }
    }
  }

 private:
  enum class State : std::uint8_t { kNew, kEntered, kDone };
  struct Visit {
    StepId step;
    std::uint32_t inputs_seen;
  };
  /// A step's inputs are visited in the order `after`, `host`, `cause`.
  static constexpr std::uint32_t kInputs = 3;

  void enter(StepId step) {
    states_[step] = State::kEntered;
    path_.push_back({step, 0});
  }

  void proceed() {
    Visit& visit = path_.back();
    const Step& step = graph_.steps[visit.step];
    const std::array<StepId, kInputs> own{step.after, step.host, step.cause};
    const std::span<const StepId> inputs =
        step.kind == StepKind::kMeeting ? graph_.members_of(visit.step) : own;
    while (visit.inputs_seen < inputs.size()) {
      const StepId input = inputs[visit.inputs_seen++];
      if (input != kNoStep && states_[input] != State::kDone) {
        return states_[input] == State::kNew ? enter(input) : cut_cycle();
      }
    }
    states_[visit.step] = State::kDone;
    graph_.order.push_back(visit.step);
    path_.pop_back();
  }

  void cut_cycle() {
    while (graph_.steps[path_.back().step].kind != StepKind::kTransfer ||
           path_.back().inputs_seen != kInputs) {
      states_[path_.back().step] = State::kNew;
      path_.pop_back();
    }
    graph_.steps[path_.back().step].cause = kNoStep;
    ++graph_.dropped_edges;
  }

  Graph& graph_;
  std::vector<State> states_;
  std::vector<Visit> path_;
};

}  // namespace

void connect_ranks(const Job& job, Graph& graph) {
  graph.lateness_ns = RankTable(graph.rank_count(), graph.periods.size());
  Connector(job, graph).connect();
  connect_timed_calls(job, graph);
  Sorter(graph).sort();
}

}  // namespace dprof::analysis::graph
