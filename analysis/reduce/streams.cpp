#include "analysis/reduce/streams.h"

#include <algorithm>
#include <utility>

namespace dprof::analysis {
namespace {

/// A stream that is not held up starts its next kernel within this.
constexpr Nanos kBackToBackNs = 3 * kMicrosecond;
/// The GPU's and the host's timestamps of one process can disagree by this much.
constexpr Nanos kTimestampErrorNs = 2 * kMicrosecond;
/// A shorter copy stays in the node of the kernels around it.
constexpr Nanos kOwnNodeCopyNs = 20 * kMicrosecond;
/// Work is folded once this much is held back; nothing waits for work so far behind.
constexpr std::size_t kLongestQueue = 8192;
/// An import can give each recording of an event a number of its own.
constexpr std::size_t kMostEvents = 65'536;

}  // namespace

void CostTally::add(CostKind kind, Nanos ns) {
  Cost& cost = costs_[static_cast<std::size_t>(kind)];
  cost.kind = kind;
  cost.count += 1;
  cost.ns += static_cast<float>(ns);
}

void CostTally::move_to(NodeId node, std::vector<Cost>& costs) {
  for (Cost& cost : costs_) {
    if (cost.count > 0) {
      cost.node = node;
      costs.push_back(std::exchange(cost, {}));
    }
  }
}

Streams::Stream& Streams::stream(std::uint16_t lane) {
  if (lane >= streams_.size()) {
    streams_.resize(graph_.lanes.size());
  }
  return streams_[lane];
}

void Streams::add(const GpuWork& work, const Launch& launch, bool host_unseen) {
  Stream& own = stream(work.lane);
  // Neighbours can overlap, as with programmatic dependent launch.
  Queued queued{.start = std::max(work.start - work.waited_ns, own.end),
                .end = std::max(work.end, own.end),
                .offset_ns = launch.offset_ns,
                .host = launch.host,
                .label = work.label,
                .shape = work.shape,
                .span = work.span,
                .kind = work.memory ? NodeKind::kMemory : NodeKind::kCompute,
                .pageable = work.pageable,
                .small = work.small};
  find_cause(work.lane, std::max(own.end, launch.time), queued);
  Nanos ready = own.end;
  if (queued.cause != kNoNode && graph_.nodes[queued.cause].end_ns > ready) {
    ready = graph_.nodes[queued.cause].end_ns;
    queued.binding = Binding::kCause;
  }
  if (launch.time > ready) {
    ready = launch.time;
    queued.binding = Binding::kLaunch;
  }
  const Nanos delay = ready == kLongAgo ? 0 : std::max<Nanos>(0, queued.start - ready);
  if (launch.host != kNoNode || delay < kStallNs || work.issued <= ready) {
    queued.delay_ns = static_cast<float>(delay);
  } else if (host_unseen) {
    own.queue.push_back(Queued{.start = ready,
                               .end = queued.start,
                               .cause = std::exchange(queued.cause, kNoNode),
                               .kind = NodeKind::kHost,
                               .binding = std::exchange(queued.binding, Binding::kAfter),
                               .inferred = true});
  } else if (own.queue.size() > own.folded) {
    // It waited for a launch that was not recorded, which a replay cannot hold it to.
    own.queue.back().ends_node = true;
  }
  own.queue.push_back(queued);
  own.end = queued.end;
  if (launch.host != kNoNode) {
    launched_until_ = std::max(launched_until_, queued.end);
  }
  recent_ends_[issued_++ % recent_ends_.size()] = queued.end;
  if (own.queue.size() - own.folded > kLongestQueue) {
    fold(work.lane, own.queue[own.folded + kLongestQueue / 2].end);
  }
}

/// Recorded waits come first. Where they leave a wait or a delay unexplained, the work is taken to
/// have waited for whatever ended last on another stream.
void Streams::find_cause(std::uint16_t lane, Nanos ready, Queued& work) {
  Stream& own = streams_[lane];
  const bool expected =
      own.unknown_wait || unknown_wait_ || (work.span != kNoIndex && own.waits.empty());
  own.unknown_wait = unknown_wait_ = false;
  std::erase_if(own.waits, [&](Mark mark) { return mark.time > work.start + kTimestampErrorNs; });
  for (const Mark mark : own.waits) {
    ready = std::max(ready, mark.time);
  }
  Mark guess;
  if (expected || work.start - ready > kBackToBackNs) {
    guess = last_ended(work.start, lane);
    const bool implied = std::any_of(own.waits.begin(), own.waits.end(), [&](Mark mark) {
      return mark.lane == guess.lane && mark.time >= guess.time;
    });
    if (!implied && guess.time > (expected ? kLongAgo : ready)) {
      own.waits.push_back(guess);
    } else {
      guess = {};
    }
  }
  std::sort(own.waits.begin(), own.waits.end(), [](Mark a, Mark b) { return a.time < b.time; });
  for (const Mark mark : own.waits) {
    if (work.cause != kNoNode) {
      const Nanos awaited = graph_.nodes[work.cause].end_ns;
      const Binding binding = awaited > own.end ? Binding::kCause : Binding::kAfter;
      own.end = std::max(own.end, std::min(awaited, work.start));
      own.queue.push_back(Queued{.start = own.end,
                                 .end = own.end,
                                 .cause = work.cause,
                                 .kind = NodeKind::kArrival,
                                 .binding = binding,
                                 .inferred = work.inferred});
    }
    work.cause = node_at(mark);
    work.inferred = mark.lane == guess.lane && mark.time == guess.time;
  }
  own.waits.clear();
}

void Streams::record_event(std::uint64_t event, std::uint16_t lane) {
  Stream& own = stream(lane);
  if (own.queue.size() > own.folded) {
    own.queue.back().ends_node = true;
  }
  if (events_.size() >= kMostEvents) {
    events_.clear();
  }
  std::vector<Mark>& marks = events_[event];
  marks.assign(own.waits.begin(), own.waits.end());
  marks.push_back({lane, own.end});
}

void Streams::wait_for_event(std::uint64_t event, std::uint16_t lane) {
  Stream& own = stream(lane);
  const auto found = event == 0 ? events_.end() : events_.find(event);
  if (found == events_.end()) {
    own.unknown_wait = true;
    return;
  }
  for (const Mark mark : found->second) {
    const auto same = std::find_if(own.waits.begin(), own.waits.end(),
                                   [&](Mark other) { return other.lane == mark.lane; });
    if (same != own.waits.end()) {
      same->time = std::max(same->time, mark.time);
    } else if (mark.lane != lane && mark.time != kLongAgo) {
      own.waits.push_back(mark);
    }
  }
}

std::vector<Mark> Streams::marks_of_event(std::uint64_t event) const {
  const auto found = event == 0 ? events_.end() : events_.find(event);
  return found == events_.end() ? std::vector<Mark>{} : found->second;
}

std::vector<Mark> Streams::marks_of_stream(std::uint16_t lane) const {
  if (lane >= streams_.size()) {
    return {};
  }
  std::vector<Mark> marks = streams_[lane].waits;
  marks.push_back({lane, streams_[lane].end});
  return marks;
}

std::vector<Mark> Streams::drained_by(Nanos time) const {
  std::vector<Mark> marks;
  for (std::size_t lane = 0; lane < streams_.size(); ++lane) {
    const Stream& other = streams_[lane];
    if (other.end > other.awaited && other.end <= time + kTimestampErrorNs) {
      marks.push_back({static_cast<std::uint16_t>(lane), other.end});
    }
  }
  return marks;
}

Mark Streams::last_ended(Nanos time, std::optional<std::uint16_t> except) const {
  Mark last;
  for (std::size_t lane = 0; lane < streams_.size(); ++lane) {
    const Stream& other = streams_[lane];
    if (lane == except || other.end <= last.time) {
      continue;
    }
    Nanos end = other.end;
    if (end > time) {
      const auto held = other.queue.begin() + other.folded;
      const auto queued = std::partition_point(
          held, other.queue.end(), [&](const Queued& work) { return work.end <= time; });
      const auto node =
          std::partition_point(other.nodes.begin(), other.nodes.end(),
                               [&](NodeId id) { return graph_.nodes[id].end_ns <= time; });
      end = node == other.nodes.begin() ? kLongAgo : graph_.nodes[node[-1]].end_ns;
      end = queued == held ? end : queued[-1].end;
    }
    if (end > last.time) {
      last = {static_cast<std::uint16_t>(lane), end};
    }
  }
  return last;
}

NodeId Streams::node_at(Mark mark) {
  if (mark.time == kLongAgo) {
    return kNoNode;
  }
  fold(mark.lane, mark.time);
  const std::vector<NodeId>& nodes = streams_[mark.lane].nodes;
  const auto node = std::find_if(nodes.rbegin(), nodes.rend(),
                                 [&](NodeId id) { return graph_.nodes[id].end_ns <= mark.time; });
  return node == nodes.rend() ? kNoNode : *node;
}

NodeId Streams::await(Mark mark) {
  if (mark.time == kLongAgo || mark.time <= streams_[mark.lane].awaited) {
    return kNoNode;
  }
  streams_[mark.lane].awaited = mark.time;
  return node_at(mark);
}

void Streams::finish() {
  for (std::size_t lane = 0; lane < streams_.size(); ++lane) {
    fold(static_cast<std::uint16_t>(lane), streams_[lane].end);
  }
}

NodeId Streams::push(Node node) {
  std::vector<NodeId>& nodes = streams_[node.lane].nodes;
  node.after = nodes.empty() ? kNoNode : nodes.back();
  nodes.push_back(static_cast<NodeId>(graph_.nodes.size()));
  graph_.nodes.push_back(node);
  return nodes.back();
}

void Streams::fold(std::uint16_t lane, Nanos until) {
  Stream& own = streams_[lane];
  const Queued* const queue = own.queue.data();
  const Queued* const limit =
      std::partition_point(queue + own.folded, queue + own.queue.size(),
                           [&](const Queued& work) { return work.end <= until; });
  while (queue + own.folded != limit) {
    own.folded += fold_run(lane, queue + own.folded, limit);
  }
  if (2 * own.folded >= own.queue.size()) {
    own.queue.erase(own.queue.begin(), own.queue.begin() + std::exchange(own.folded, 0));
  }
}

/// Makes a node of the longest run from `first` that nothing but its launches can hold up.
std::size_t Streams::fold_run(std::uint16_t lane, const Queued* first, const Queued* limit) {
  Node node{.end_ns = first->start,
            .lag_ns = first->delay_ns,
            .offset_ns = first->offset_ns,
            .cause = first->cause,
            .host = first->host,
            .lane = lane,
            .kind = first->kind,
            .binding = first->binding,
            .inferred = first->inferred && first->cause != kNoNode};
  if (first->span != kNoIndex) {
    node.kind = NodeKind::kArrival;
    graph_.spans.resize(std::max<std::size_t>(graph_.spans.size(), first->span + 1));
    graph_.spans[first->span] = {push(node),
                                 push(Node{.end_ns = first->end,
                                           .work_ns = static_cast<float>(first->end - first->start),
                                           .label = first->label,
                                           .lane = lane,
                                           .kind = NodeKind::kTransfer})};
    return 1;
  }
  const auto stands_alone = [](const Queued& work) {
    return work.span != kNoIndex ||
           (work.kind != NodeKind::kCompute &&
            (work.kind != NodeKind::kMemory || work.end - work.start >= kOwnNodeCopyNs));
  };
  Nanos work_ns = first->end - first->start;
  Nanos before_tail_ns = 0;
  const Queued* next = first + 1;
  for (; next != limit && !stands_alone(*first) && !next[-1].ends_node; ++next) {
    const bool launch_bound = next->binding == Binding::kLaunch;
    if (stands_alone(*next) || next->cause != kNoNode ||
        (next->host != node.host && next->host != kNoNode) ||
        (!launch_bound && next->delay_ns >= kStallNs)) {
      break;
    }
    work_ns += launch_bound ? 0 : static_cast<Nanos>(next->delay_ns);
    // Of launches that held nothing up, the one that came closest to it is kept.
    if (launch_bound || (node.binding != Binding::kLaunch && next->host != kNoNode &&
                         next->offset_ns - work_ns > node.offset_ns - before_tail_ns)) {
      node.offset_ns = next->offset_ns;
      before_tail_ns = work_ns;
    }
    if (launch_bound) {
      node.binding = Binding::kLaunch;
      node.lag_ns = next->delay_ns;
    }
    work_ns += next->end - next->start;
  }
  node.end_ns = next[-1].end;
  node.work_ns = static_cast<float>(work_ns);
  node.tail_ns = static_cast<float>(work_ns - before_tail_ns);
  name_node(node, {first, next});
  push(node);
  return next - first;
}

/// Counts it in the node that is about to be pushed.
void Streams::add_kernel_time(const Queued& kernel) {
  std::vector<KernelTime>& times = graph_.kernel_times;
  std::uint32_t& last = last_time_of_shape_[kernel.shape];
  if (last == kNoIndex || times[last].node != graph_.nodes.size()) {
    last = static_cast<std::uint32_t>(times.size());
    times.push_back({static_cast<NodeId>(graph_.nodes.size()), kernel.shape});
  }
  times[last].count += 1;
  times[last].ns += static_cast<float>(kernel.end - kernel.start);
}

/// Gives the node the name and kind of what takes most of it, and notes its costs.
void Streams::name_node(Node& node, std::span<const Queued> run) {
  constexpr double kAlmostAll = 0.9;
  time_by_label_.resize(graph_.labels.size());
  last_time_of_shape_.resize(graph_.shapes.size(), kNoIndex);
  CostTally costs;
  Nanos total = 0;
  const Queued* most = run.data();
  for (const Queued& work : run) {
    const Nanos length = work.end - work.start;
    total += length;
    time_by_label_[work.label] += length;
    most = time_by_label_[work.label] > time_by_label_[most->label] ? &work : most;
    if (work.shape != kNoIndex) {
      add_kernel_time(work);
    } else if (work.small || work.pageable) {
      costs.add(work.small ? CostKind::kSmallCopy : CostKind::kPageableCopy, length);
    }
  }
  node.label = most->label;
  node.kind = most->kind;
  node.mixed = time_by_label_[most->label] < kAlmostAll * total;
  for (const Queued& work : run) {
    time_by_label_[work.label] = 0;
  }
  costs.move_to(static_cast<NodeId>(graph_.nodes.size()), graph_.costs);
}

}  // namespace dprof::analysis
