#include "report/perfetto/perfetto.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ostream>
#include <set>

#include "report/perfetto/packet_writer.h"
#include "trace/origin.h"

namespace dprof::report {
namespace {

using EventType = TrackEvent::Type;

/// A kernel goes by its operator if that is known, and else by its whole name, as in other tools.
/// Either tells its forms apart.
std::string_view perfetto_name(const Slice& slice) {
  const auto* kernel = std::get_if<const Kernel*>(&slice.source);
  const bool has_operator =
      kernel != nullptr && slice.kind == SliceKind::kCompute &&
      !Origin::read((*slice.strings)[(*kernel)->origin]).operator_name.empty();
  return has_operator ? slice.name : slice.full_name();
}

/// Writes one group. Perfetto closes the latest open slice of a track and so needs slices to nest;
/// one that does not goes to a sibling track of the same name, which Perfetto shows merged.
class GroupWriter : public TrackSink {
 public:
  GroupWriter(const Overlay& overlay, const Group& group, PacketWriter& packets)
      : overlay_(overlay), packets_(packets), root_(describe_root(group, packets)) {}

  /// Slices that start before `time` have been written with an earlier stretch.
  void skip_before(AlignedTime time) { skip_before_ = time; }
  std::size_t slices() const { return slices_; }

  void add_slice(const Track& track, const Slice& slice) override {
    if (slice.interval.start < skip_before_) {
      return;
    }
    ++slices_;
    Stack& stack = stack_for(track, slice.interval);
    const std::vector<SliceDetail> details = details_of(slice, overlay_);
    std::vector<std::uint64_t> flows_at_start;
    std::vector<std::uint64_t> flows_at_end;
    collect_flows(slice, flows_at_start, flows_at_end);
    const bool is_moment = slice.interval.length() == 0;
    packets_.write({.type = is_moment ? EventType::kInstant : EventType::kBegin,
                    .track = stack.uuid,
                    .time_ns = elapsed(slice.interval.start),
                    .name = perfetto_name(slice),
                    .category = track.section == Section::kCriticalPath ? path_category(slice.kind)
                                                                        : to_string(slice.kind),
                    .details = details,
                    .flows = flows_at_start});
    if (is_moment) {
      return;
    }
    if (!slice.members.empty()) {
      const AlignedTime split = slice.members.front()->transfer_start;
      write_part(stack, "waiting", {slice.interval.start, split});
      write_part(stack, "transfer", {split, slice.interval.end});
    }
    stack.open.push_back({slice.interval.end, std::move(flows_at_end)});
  }

  void add_value(const Track& track, AlignedTime time, double value) override {
    std::vector<Stack>& stacks = stacks_[track.name];
    if (stacks.empty()) {
      stacks.push_back({describe(track)});
    }
    packets_.write({.type = EventType::kCounter,
                    .track = stacks.front().uuid,
                    .time_ns = elapsed(time),
                    .value = value});
  }

  void finish() {
    for (auto& [name, stacks] : stacks_) {
      for (Stack& stack : stacks) {
        close_until(stack, AlignedTime::max());
      }
    }
  }

 private:
  struct OpenSlice {
    AlignedTime end;
    std::vector<std::uint64_t> flows;
  };

  struct Stack {
    TrackUuid uuid = 0;
    std::vector<OpenSlice> open;
  };

  static TrackUuid describe_root(const Group& group, PacketWriter& packets) {
    if (group.kind != GroupKind::kRank) {
      return packets.describe(
          {.name = group.name, .order = static_cast<int>(group.kind), .orders_children = true});
    }
    // Real process ids repeat across hosts, and Perfetto keeps 0 for the kernel.
    const std::string name =
        group.host.empty() ? group.name : fmt::format("{} ({})", group.name, group.host);
    const TrackUuid process = packets.describe({.name = name, .pid = group.rank.value + 1});
    // Perfetto does not let a process order its tracks, so they go into one that can.
    return packets.describe({.name = name, .parent = process, .orders_children = true});
  }

  static std::string_view path_category(SliceKind kind) {
    switch (kind) {
      case SliceKind::kCompute:
        return "critical_path.compute";
      case SliceKind::kTransfer:
        return "critical_path.transfer";
      case SliceKind::kMemory:
        return "critical_path.memory";
      default:
        return "critical_path.host";
    }
  }

  Nanos elapsed(AlignedTime time) const {
    return std::max<Nanos>(0, time - overlay_.extent().start);
  }

  TrackUuid describe(const Track& track) {
    TrackDescription description{track.name, root_, static_cast<int>(track.section)};
    if (track.shape == TrackShape::kCounter) {
      description.counter_unit = track.unit;
    }
    return packets_.describe(description);
  }

  Stack& stack_for(const Track& track, AlignedInterval interval) {
    std::vector<Stack>& stacks = stacks_[track.name];
    for (Stack& stack : stacks) {
      close_until(stack, interval.start);
      if (stack.open.empty() ||
          (track.shape == TrackShape::kNested && interval.end <= stack.open.back().end)) {
        return stack;
      }
    }
    return stacks.emplace_back(Stack{describe(track)});
  }

  void close_until(Stack& stack, AlignedTime time) {
    for (; !stack.open.empty() && stack.open.back().end <= time; stack.open.pop_back()) {
      packets_.write({.type = EventType::kEnd,
                      .track = stack.uuid,
                      .time_ns = elapsed(stack.open.back().end),
                      .flows = stack.open.back().flows});
    }
  }

  void write_part(const Stack& stack, std::string_view name, AlignedInterval part) {
    if (part.length() > 0) {
      packets_.write({EventType::kBegin, stack.uuid, elapsed(part.start), name, name});
      packets_.write({EventType::kEnd, stack.uuid, elapsed(part.end)});
    }
  }

  /// A collective's arrows run through its ranks in order of arrival. A receive may be posted
  /// before its send, so its arrow lands on its end.
  void collect_flows(const Slice& slice, std::vector<std::uint64_t>& at_start,
                     std::vector<std::uint64_t>& at_end) const {
    if (slice.launch != 0) {
      at_start.push_back(slice.launch);
    }
    for (const MemberRecord* member : slice.members) {
      const bool receives = overlay_.function_of(*member) == Function::kRecv;
      (receives ? at_end : at_start).push_back(member->operation + std::uint64_t{1});
    }
  }

  const Overlay& overlay_;
  PacketWriter& packets_;
  TrackUuid root_;
  std::map<std::string, std::vector<Stack>> stacks_;
  AlignedTime skip_before_ = AlignedTime::min();
  std::size_t slices_ = 0;
};

}  // namespace

PerfettoCounts write_perfetto(const Timeline& timeline, const PerfettoChoice& choice,
                              std::ostream& out) {
  PacketWriter packets(out);
  PerfettoCounts counts;
  std::set<std::string> hosts;
  for (const Group& group : timeline.groups()) {
    if ((group.kind == GroupKind::kRank && !choice.ranks.contains(group.rank.value)) ||
        (group.kind == GroupKind::kHost && !hosts.contains(group.host)) || !out) {
      continue;
    }
    hosts.insert(group.host);
    GroupWriter writer(timeline.overlay(), group, packets);
    for (const AlignedInterval chosen : timeline.overlay().chosen()) {
      const AlignedInterval stretch{std::max(chosen.start, choice.within.start),
                                    std::min(chosen.end, choice.within.end)};
      if (stretch.start < stretch.end) {
        counts.unreadable_events += timeline.read(group, stretch, writer);
        writer.skip_before(stretch.end);
      }
    }
    writer.finish();
    counts.slices += writer.slices();
  }
  packets.flush();
  return counts;
}

}  // namespace dprof::report
