#include "report/timeline/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "analysis/reduce/kernel_classifier.h"
#include "report/timeline/track_set.h"
#include "trace/names.h"

namespace dprof::report {
namespace {

std::vector<Group> rank_groups(const Run& run, const Overlay& overlay) {
  std::map<Rank, std::vector<const Process*>> processes;
  for (const Process& process : run.processes) {
    const bool works = process.role == ProcessRole::kRank || process.role == ProcessRole::kHelper;
    if (process.rank && works) {
      processes[*process.rank].push_back(&process);
    }
  }
  std::vector<Group> groups;
  for (analysis::RowIndex row = 0; row < overlay.rows().size(); ++row) {
    const Rank rank = overlay.rows()[row].rank;
    if (groups.empty() || groups.back().rank != rank) {
      std::vector<const Process*>& own = processes[rank];
      // The busiest comes first: a launch script is a process of the rank too.
      std::stable_sort(own.begin(), own.end(), [](const Process* a, const Process* b) {
        return std::pair(a->role, b->event_count()) < std::pair(b->role, a->event_count());
      });
      groups.push_back({GroupKind::kRank,
                        fmt::format("Rank {}", rank.value),
                        own.empty() ? "" : own.front()->host,
                        rank,
                        {},
                        own});
    }
    groups.back().rows.push_back(row);
  }
  return groups;
}

/// The hosts of the chosen ranks that have counters.
std::vector<Group> host_groups(const Run& run, const std::vector<Group>& ranks) {
  std::map<std::string, std::vector<const Process*>> samplers;
  for (const Process& process : run.processes) {
    if (!process.facts.ports.empty()) {
      samplers[process.host].push_back(&process);
    }
  }
  std::vector<Group> groups;
  for (const Group& rank : ranks) {
    if (auto host = samplers.extract(rank.host)) {
      groups.push_back({.kind = GroupKind::kHost,
                        .name = "Host " + rank.host,
                        .host = rank.host,
                        .processes = std::move(host.mapped())});
    }
  }
  return groups;
}

SliceKind slice_kind_on_path(analysis::PathKind kind) {
  constexpr std::array kKinds{SliceKind::kCompute, SliceKind::kTransfer, SliceKind::kMemory,
                              SliceKind::kHost};
  return kKinds.at(static_cast<std::size_t>(kind));
}

void read_iterations(const Overlay& overlay, std::span<const SpanRecord> spans,
                     const std::string& name, TrackSet& tracks) {
  for (const SpanRecord& span : spans) {
    const std::string numbered = fmt::format("Iteration {}", span.iteration);
    const std::string& given = overlay.text(span.name);
    tracks.sink().add_slice(tracks.get(name, Section::kIterations, TrackShape::kFlat),
                            {.interval = span.interval,
                             .name = given.empty() ? numbered : given,
                             .kind = SliceKind::kIteration,
                             .source = &span});
  }
}

void read_critical_path(const Overlay& overlay, const Group& group, AlignedInterval within,
                        TrackSet& tracks) {
  const Track* track = nullptr;
  for (const SpanRecord& span : overlay.critical_path(within)) {
    if (group.kind == GroupKind::kRank && span.rank != group.rank) {
      continue;
    }
    if (track == nullptr) {
      track = &tracks.get("Critical path", Section::kCriticalPath, TrackShape::kFlat);
    }
    const SliceKind kind = slice_kind_on_path(span.kind);
    const std::string& name = overlay.text(span.name);
    tracks.sink().add_slice(*track, {.interval = span.interval,
                                     .name = name.empty() ? to_string(kind) : name,
                                     .kind = kind,
                                     .source = &span});
  }
}

/// A request outlives the call that starts it, so operations have a track apart from the calls.
void read_host_operations(const Overlay& overlay, const Group& group, AlignedInterval within,
                          TrackSet& tracks) {
  std::vector<const MemberRecord*> members;
  for (const analysis::RowIndex row : group.rows) {
    std::ranges::copy_if(overlay.members(row, within), std::back_inserter(members),
                         [](const MemberRecord* member) { return member->is_on_host; });
  }
  std::ranges::stable_sort(members, {}, [](const MemberRecord* member) {
    return std::pair(member->interval.start, -member->interval.length());
  });
  for (const MemberRecord* const& member : members) {
    const char* track = member->is_gloo ? "Gloo operations" : "MPI operations";
    tracks.sink().add_slice(tracks.get(track, Section::kCpu, TrackShape::kFlat),
                            {.interval = member->interval,
                             .name = to_string(overlay.function_of(*member)),
                             .kind = SliceKind::kCommunication,
                             .members = {&member, 1},
                             .process = group.processes.front()});
  }
}

/// Marks the times at which an empty stream does not mean an idle GPU.
void read_capture_gaps(const Overlay& overlay, const Process& process, AlignedInterval within,
                       TrackSet& tracks) {
  const auto& changes = process.facts.capture_changes;
  const clocksync::ClockFit& clock = overlay.clocks()[process.clock];
  for (std::size_t i = 0; i < changes.size(); ++i) {
    const AlignedInterval gap{
        std::max(clock.to_aligned(changes[i].time), overlay.extent().start),
        i + 1 < changes.size() ? clock.to_aligned(changes[i + 1].time) : overlay.extent().end};
    if (changes[i].level != CaptureLevel::kFull && gap.length() > 0 && touches(gap, within)) {
      const bool off = changes[i].level == CaptureLevel::kOff;
      tracks.sink().add_slice(tracks.get("Capture", Section::kGpu, TrackShape::kFlat),
                              {.interval = gap,
                               .name = off ? "not captured" : "GPU work not captured",
                               .kind = SliceKind::kNotCaptured});
    }
  }
}

class SliceForwarder : public TrackSink {
 public:
  explicit SliceForwarder(const Timeline::SliceVisitor& visit) : visit_(visit) {}

  void add_slice(const Track& track, const Slice& slice) override { visit_(track, slice); }
  void add_value(const Track& /*track*/, AlignedTime /*time*/, double /*value*/) override {}

 private:
  const Timeline::SliceVisitor& visit_;
};

}  // namespace

std::string_view Slice::full_name() const {
  const auto* kernel = std::get_if<const Kernel*>(&source);
  return kernel != nullptr ? (*strings)[(*kernel)->name] : name;
}

std::uint64_t Slice::name_key() const {
  const auto* kernel = std::get_if<const Kernel*>(&source);
  const std::uint64_t full = kernel != nullptr ? (*kernel)->name.value : 0;
  return string_id(name).value + std::rotl(full, 1) + static_cast<std::uint64_t>(kind);
}

std::string_view to_string(Section section) {
  constexpr std::array kNames{"iterations", "path", "gpu", "cpu", "links", "network", "metrics"};
  return kNames.at(static_cast<std::size_t>(section));
}

std::string_view to_string(SliceKind kind) {
  constexpr std::array kNames{"compute",    "communication", "memory",     "transfer",
                              "host",       "iteration",     "range",      "operator",
                              "cuda_call",  "cuda_wait",     "mpi_call",   "pause",
                              "sample",     "running",       "blocked",    "descheduled",
                              "unfinished", "not_captured",  "python_line"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Timeline::Timeline(const Run& run, Overlay overlay, const analysis::Options& options)
    : overlay_(std::move(overlay)), comm_pattern_(options.comm_pattern) {
  for (const std::string& name : overlay_.inferred_kernels()) {
    comm_pattern_ += (comm_pattern_.empty() ? "" : "|") + analysis::pattern_for(name);
  }
  const std::vector<Group> ranks = rank_groups(run, overlay_);
  const std::vector<Group> hosts = host_groups(run, ranks);
  groups_.push_back({.kind = GroupKind::kJob, .name = "Job"});
  groups_.insert(groups_.end(), ranks.begin(), ranks.end());
  groups_.insert(groups_.end(), hosts.begin(), hosts.end());
}

std::size_t Timeline::read(const Group& group, AlignedInterval within, TrackSink& sink) const {
  TrackSet tracks(sink);
  std::size_t unreadable = 0;
  if (group.kind == GroupKind::kHost) {
    for (const Process* process : group.processes) {
      unreadable += read_counter_tracks(*this, *process, within, tracks);
    }
    return unreadable;
  }
  if (group.kind == GroupKind::kJob) {
    read_iterations(overlay_, overlay_.iterations(within), "Iterations", tracks);
  }
  for (const analysis::RowIndex row : group.rows) {
    const std::string name = group.rows.size() == 1
                                 ? "Iterations"
                                 : fmt::format("Iterations of GPU {}", overlay_.rows()[row].device);
    read_iterations(overlay_, overlay_.windows(row, within), name, tracks);
  }
  read_critical_path(overlay_, group, within, tracks);
  read_host_operations(overlay_, group, within, tracks);
  for (const Process* process : group.processes) {
    if (process == group.processes.front()) {
      read_capture_gaps(overlay_, *process, within, tracks);
      read_python_track(*this, *process, within, tracks);
    }
    unreadable += read_process_tracks(*this, group, *process, within, tracks);
  }
  return unreadable;
}

void Timeline::for_each_slice(const Group& group, AlignedInterval within,
                              const SliceVisitor& visit) const {
  SliceForwarder forwarder(visit);
  read(group, within, forwarder);
}

std::size_t Timeline::estimate_events(const Group& group, AlignedInterval within) const {
  double events = 0;
  for (const Process* process : group.processes) {
    const LocalInterval local = overlay_.clocks()[process->clock].to_local(within);
    for (const auto& block : process->blocks) {
      const Nanos shared =
          std::min(block->last(), local.end) - std::max(block->first(), local.start);
      if (shared >= 0) {
        events += static_cast<double>(block->events()) * static_cast<double>(shared + 1) /
                  static_cast<double>(block->last() - block->first() + 1);
      }
    }
  }
  return static_cast<std::size_t>(events);
}

}  // namespace dprof::report
