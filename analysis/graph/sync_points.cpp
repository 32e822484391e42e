#include <algorithm>
#include <array>
#include <set>

#include "analysis/graph/edges.h"
#include "analysis/model/sync_pattern.h"

namespace dprof::analysis {
namespace {

class Connector {
 public:
  Connector(const Job& job, Graph& graph) : job_(job), graph_(graph) {}

  void connect() {
    for (const Collective& collective : job_.collectives) {
      if (gather(collective) && is_send() &&
          end(participants_[0].transfer) < end(participants_[1].arrival)) {
        buffered_.insert(size_class());
      }
    }
    for (const Collective& collective : job_.collectives) {
      if (gather(collective)) {
        is_send() ? connect_pair() : connect_collective();
      }
    }
    join_causes();
  }

 private:
  struct Participant {
    CallRef member;
    NodeId arrival = kNoNode;
    NodeId transfer = kNoNode;
  };

  Nanos end(NodeId node) const { return graph_.nodes[node].end_ns; }
  /// For MPI, the start of the call that completed it, which may be later than its arrival.
  NodeId entry(const Participant& own) const { return graph_.nodes[own.transfer].after; }
  const Signature& signature() const { return job_.signature(participants_[0].member); }
  bool is_mutual() const { return sync_pattern(signature()) == SyncPattern::kMutual; }
  /// MPI may move data only while a member is in a call of its own. Gloo has threads for that.
  bool needs_calls() const { return signature().library != Library::kGloo; }
  bool is_send() const {
    return signature().function == Function::kSend && participants_.size() == 2;
  }
  std::pair<CommunicatorId, std::int64_t> size_class() const {
    return {signature().communicator, signature().bytes};
  }

  bool gather(const Collective& collective) {
    participants_.clear();
    for (const CallRef member : job_.participants_of(collective)) {
      const SpanNodes nodes = graph_.nodes_of(job_, member);
      if (nodes.arrival != kNoNode && nodes.transfer != kNoNode) {
        participants_.push_back({member, nodes.arrival, nodes.transfer});
      }
    }
    return participants_.size() > 1;
  }

  /// The wait for a peer's arrival is that of `waits/`. With `awaits_call`, the transfer also
  /// waited for the peer to call MPI again, which only the host's lane shows.
  void link(const Participant& own, NodeId cause, bool awaits_call = false) {
    Node& transfer = graph_.nodes[own.transfer];
    if (const CallSpan* span = job_.span(own.member); span != nullptr) {
      const Nanos start = job_.aligned(own.member.rank, span->interval.start).ns;
      // The node of a receive also holds the probe that waited for its message.
      graph_.hold(transfer,
                  span->wait_ns > 0 ? start + span->wait_ns : std::min(start, end(cause)));
    }
    if (awaits_call) {
      graph_.hold(transfer, end(cause));
    }
    if (transfer.cause == kNoNode) {
      transfer.cause = cause;
    } else if (transfer.cause != cause) {
      further_causes_.emplace_back(own.transfer, cause);
    }
  }

  /// Makes a sync point of the members added since the last one.
  NodeId close_sync_point() {
    const auto members = std::span(graph_.members).subspan(graph_.first_participant.back());
    const auto last = std::ranges::max_element(members, {}, [&](NodeId node) { return end(node); });
    graph_.first_participant.push_back(static_cast<std::uint32_t>(graph_.members.size()));
    graph_.nodes.push_back(Node{.end_ns = end(*last),
                                .cause = *last,
                                .iteration = graph_.nodes[*last].iteration,
                                .kind = NodeKind::kSyncPoint,
                                .binding = Binding::kCause});
    return static_cast<NodeId>(graph_.nodes.size() - 1);
  }

  Nanos uncertainty(const Participant& a, const Participant& b) const {
    return job_.uncertainty_ns(a.member.rank, b.member.rank).value_or(0);
  }

  /// A receive waits for its send. A send waits for its receive, unless such sends are buffered.
  void connect_pair() {
    for (const bool sends : {true, false}) {
      const Participant& own = participants_[sends ? 0 : 1];
      const Participant& peer = participants_[sends ? 1 : 0];
      const bool waited = end(peer.arrival) > end(entry(own));
      if (end(peer.arrival) > end(own.transfer) + (sends ? 0 : uncertainty(own, peer) + kStallNs) ||
          (sends && !waited && buffered_.contains(size_class()))) {
        continue;
      }
      const bool needed_call = needs_calls() && end(entry(peer)) > end(entry(own)) &&
                               end(entry(peer)) <= end(own.transfer);
      link(own, needed_call ? entry(peer) : peer.arrival,
           needed_call && entry(peer) != peer.arrival);
    }
  }

  void connect_collective() {
    bool completed_later = false;
    for (const Participant& own : participants_) {
      graph_.members.push_back(own.arrival);
      completed_later = completed_later || (needs_calls() && entry(own) != own.arrival);
    }
    const NodeId arrived = close_sync_point();
    NodeId entered = arrived;
    if (completed_later) {
      for (const Participant& own : participants_) {
        graph_.members.push_back(entry(own));
      }
      entered = close_sync_point();
    }

    std::stable_sort(participants_.begin(), participants_.end(),
                     [&](const Participant& a, const Participant& b) {
                       return end(a.arrival) < end(b.arrival);
                     });
    std::vector<NodeId> entries;
    if (completed_later) {
      const std::span<const NodeId> all = graph_.participants_of(entered);
      entries.assign(all.begin(), all.end());
      std::ranges::stable_sort(entries, {}, [&](NodeId node) { return end(node); });
    }
    for (const Participant& own : participants_) {
      const Nanos left = end(own.transfer);
      const auto too_late =
          std::ranges::upper_bound(entries, left, {}, [&](NodeId node) { return end(node); });
      if (left >= end(entered)) {
        link(own, entered, completed_later);
      } else if (too_late != entries.begin() &&
                 end(too_late[-1]) > std::max(end(arrived), end(entry(own)))) {
        // It needed the calls of only some members, and of those this one came last.
        link(own, arrived);
        link(own, too_late[-1], true);
      } else if (left + (is_mutual() ? uncertainty(own, participants_.back()) + kStallNs : 0) >=
                 end(arrived)) {
        link(own, arrived);
      } else {
        const auto later =
            std::partition_point(participants_.begin(), participants_.end(),
                                 [&](const Participant& it) { return end(it.arrival) <= left; });
        link(own, later == participants_.begin() ? own.arrival : later[-1].arrival);
      }
    }
  }

  /// A transfer that completes several operations waits for a sync point of their causes.
  void join_causes() {
    std::sort(further_causes_.begin(), further_causes_.end());
    for (auto link = further_causes_.begin(); link != further_causes_.end();) {
      const NodeId transfer = link->first;
      graph_.members.push_back(graph_.nodes[transfer].cause);
      for (; link != further_causes_.end() && link->first == transfer; ++link) {
        graph_.members.push_back(link->second);
      }
      const NodeId sync_point = close_sync_point();
      graph_.nodes[transfer].cause = sync_point;
    }
  }

  const Job& job_;
  Graph& graph_;
  std::vector<Participant> participants_;
  std::set<std::pair<CommunicatorId, std::int64_t>> buffered_;
  std::vector<std::pair<NodeId, NodeId>> further_causes_;
};

/// A depth-first sort. No rank has a cycle of its own, so any cycle runs through a transfer's
/// cause, which is then cut.
class Sorter {
 public:
  Sorter(Graph& graph, AlignedInterval core)
      : graph_(graph), core_(core), states_(graph.nodes.size(), State::kNew) {}

  void sort() {
    graph_.order.reserve(graph_.nodes.size());
    for (NodeId root = 0; root < graph_.nodes.size(); ++root) {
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
    NodeId node;
    std::uint32_t inputs_seen;
  };
  /// A node's inputs are visited in the order `after`, `host`, `cause`.
  static constexpr std::uint32_t kInputs = 3;

  void enter(NodeId node) {
    states_[node] = State::kEntered;
    path_.push_back({node, 0});
  }

  void proceed() {
    Visit& visit = path_.back();
    const Node& node = graph_.nodes[visit.node];
    const std::array<NodeId, kInputs> own{node.after, node.host, node.cause};
    const std::span<const NodeId> inputs =
        node.kind == NodeKind::kSyncPoint ? graph_.participants_of(visit.node) : own;
    while (visit.inputs_seen < inputs.size()) {
      const NodeId input = inputs[visit.inputs_seen++];
      if (input != kNoNode && states_[input] != State::kDone) {
        return states_[input] == State::kNew ? enter(input) : cut_cycle();
      }
    }
    states_[visit.node] = State::kDone;
    graph_.order.push_back(visit.node);
    path_.pop_back();
  }

  void cut_cycle() {
    while (graph_.nodes[path_.back().node].kind != NodeKind::kTransfer ||
           path_.back().inputs_seen != kInputs) {
      states_[path_.back().node] = State::kNew;
      path_.pop_back();
    }
    Node& transfer = graph_.nodes[path_.back().node];
    transfer.cause = kNoNode;
    transfer.binding = Binding::kAfter;
    transfer.work_ns = static_cast<float>(transfer.end_ns - graph_.nodes[transfer.after].end_ns);
    graph_.dropped_edges += holds(core_, {transfer.end_ns}) ? 1 : 0;
  }

  Graph& graph_;
  AlignedInterval core_;
  std::vector<State> states_;
  std::vector<Visit> path_;
};

}  // namespace

void connect_collectives(const Job& job, Graph& graph) {
  Connector(job, graph).connect();
}

void sort_nodes(Graph& graph, AlignedInterval core) {
  Sorter(graph, core).sort();
}

}  // namespace dprof::analysis
