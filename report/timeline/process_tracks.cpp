#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "analysis/reduce/kernel_classifier.h"
#include "report/timeline/track_set.h"
#include "trace/names.h"
#include "trace/origin.h"
#include "trace/window_reader.h"

namespace dprof::report {
namespace {

/// The kinds of track that a process can have many of, told apart by one or two numbers.
enum class Lane : std::uint8_t {
  kStream,
  kThread,
  kPython,
  kSpans,
  kUnfinished,
  kStates,
  kSamples,
  kSends,
  kReceives,
};

constexpr TableSet kSliceTables{
    Table::kKernels,      Table::kMemoryOps,    Table::kCudaCalls,
    Table::kRanges,       Table::kOpenRanges,   Table::kMpiCalls,
    Table::kStackSamples, Table::kThreadStates, Table::kNetworkTransfers};

SliceKind slice_kind(RangeKind kind) {
  switch (kind) {
    case RangeKind::kOperator:
    case RangeKind::kPythonFunction:
      return SliceKind::kOperator;
    case RangeKind::kGarbageCollection:
    case RangeKind::kOsCall:
      return SliceKind::kPause;
    default:
      return SliceKind::kRange;
  }
}

SliceKind slice_kind(CudaCallKind kind) {
  const bool waits = kind == CudaCallKind::kEventSync || kind == CudaCallKind::kStreamSync ||
                     kind == CudaCallKind::kDeviceSync || kind == CudaCallKind::kBlockingCopy;
  return waits ? SliceKind::kCudaWait : SliceKind::kCudaCall;
}

SliceKind slice_kind(ThreadActivity activity) {
  if (activity == ThreadActivity::kRunning) {
    return SliceKind::kRunning;
  }
  return activity == ThreadActivity::kDescheduled ? SliceKind::kDescheduled : SliceKind::kBlocked;
}

Lane lane_of(RangeKind kind) {
  if (kind == RangeKind::kPythonFunction) {
    return Lane::kPython;
  }
  return kind == RangeKind::kNvtxStartEnd ? Lane::kSpans : Lane::kThread;
}

class ProcessTracks {
 public:
  ProcessTracks(const Timeline& timeline, const Group& group, const Process& process,
                AlignedInterval within, TrackSet& tracks)
      : timeline_(timeline),
        group_(group),
        process_(process),
        clock_(timeline.overlay().clocks()[process.clock]),
        within_(within),
        tracks_(tracks),
        classifier_(timeline.comm_pattern()) {}

  void add_window(const Batch& batch) {
    strings_ = &batch.strings;
    pending_.clear();
    // At equal times a range goes before, and so around, the call that it was opened for.
    add_ranges(batch);
    add_calls(batch);
    add_gpu_work(batch);
    add_samples(batch);
    flush();
  }

  /// Adds the ranges that were last seen open and never ended: where a stuck rank is.
  void finish() {
    pending_.clear();
    for (const auto& [key, open] : open_) {
      Slice& slice = add(track(Lane::kUnfinished, open.thread), open, (*strings_)[open.name],
                         SliceKind::kUnfinished);
      slice.interval.start = clock_.to_aligned(open.time - open.open_for_ns);
    }
    flush();
  }

 private:
  struct Pending {
    const Track* track;
    Slice slice;
  };

  struct KernelName {
    std::string brief;
    bool communicates = false;
    std::unordered_map<StringId, std::string> by_origin{};

    /// A communication kernel's own name says more than that of its operator.
    std::string_view shown(StringId origin, const StringTable& strings) {
      if (communicates || origin == StringId{}) {
        return brief;
      }
      const auto [entry, is_new] = by_origin.try_emplace(origin);
      if (is_new) {
        entry->second = name_with_operator(brief, Origin::read(strings[origin]));
      }
      return entry->second;
    }
  };

  template <class Row>
  Slice& add(const Track& on, const Row& row, std::string_view name, SliceKind kind) {
    const AlignedTime start = clock_.to_aligned(start_of(row));
    Slice slice{.interval = {start, std::max(start, clock_.to_aligned(end_of(row)))},
                .name = name,
                .kind = kind,
                .process = &process_,
                .strings = strings_};
    if constexpr (std::is_constructible_v<decltype(slice.source), const Row*>) {
      slice.source = &row;
    }
    return pending_.emplace_back(Pending{&on, slice}).slice;
  }

  void add_ranges(const Batch& batch) {
    for (const Range& range : batch.ranges) {
      add(track(lane_of(range.kind), range.thread), range, batch.strings[range.name],
          slice_kind(range.kind));
    }
    for (const OpenRange& open : batch.open_ranges) {
      open_[{open.thread, open.name}] = open;
    }
  }

  void add_calls(const Batch& batch) {
    for (const MpiCall& call : batch.mpi_calls) {
      add(track(Lane::kThread, call.thread), call, batch.strings[call.name], SliceKind::kMpiCall);
    }
    for (const CudaCall& call : batch.cuda_calls) {
      add(track(Lane::kThread, call.thread), call, batch.strings[call.name], slice_kind(call.kind))
          .launch = starts_gpu_work(call.kind) ? launch_id(call.correlation) : 0;
    }
    note_ends(batch.ranges);
    note_ends(batch.mpi_calls);
    note_ends(batch.cuda_calls);
    std::erase_if(open_, [&](const auto& entry) {
      const auto ended = latest_ends_.find(entry.first);
      // A notice can be written just after the end, so any end in its second half counts.
      const OpenRange& open = entry.second;
      return ended != latest_ends_.end() && ended->second >= open.time - open.open_for_ns / 2;
    });
  }

  template <class Row>
  void note_ends(const std::vector<Row>& rows) {
    // A range is not reported as open until it has lasted about a second.
    constexpr Nanos kLongEnough = 100 * kMillisecond;
    for (const Row& row : rows) {
      if (row.end - row.start >= kLongEnough) {
        LocalTime& latest = latest_ends_[{row.thread, row.name}];
        latest = std::max(latest, row.end);
      }
    }
  }

  void add_gpu_work(const Batch& batch) {
    for (const Kernel& kernel : batch.kernels) {
      const auto [name, is_new] = kernel_names_.try_emplace(kernel.name);
      if (is_new) {
        const std::string& full = batch.strings[kernel.name];
        name->second = {short_kernel_name(full),
                        classifier_.communicates(kernel.name, batch.strings)};
      }
      add(track(Lane::kStream, kernel.stream, kernel.device), kernel,
          name->second.shown(kernel.origin, batch.strings),
          name->second.communicates ? SliceKind::kCommunication : SliceKind::kCompute)
          .launch = launch_id(kernel.correlation);
    }
    for (const MemoryOp& copy : batch.memory_ops) {
      add(track(Lane::kStream, copy.stream, copy.device), copy, to_string(copy.kind),
          SliceKind::kMemory)
          .launch = launch_id(copy.correlation);
    }
  }

  void add_samples(const Batch& batch) {
    for (const ThreadState& state : batch.thread_states) {
      add(track(Lane::kStates, state.thread), state, to_string(state.activity),
          slice_kind(state.activity));
    }
    for (const StackSample& sample : batch.stack_samples) {
      const std::string_view stack = batch.strings[sample.stack];
      add(track(Lane::kSamples, sample.thread), sample, stack.substr(0, stack.find('\n')),
          SliceKind::kSample);
    }
    for (const NetworkTransfer& transfer : batch.network_transfers) {
      add(track(transfer.is_send ? Lane::kSends : Lane::kReceives, 0), transfer,
          transfer.is_send ? "send" : "receive", SliceKind::kTransfer);
    }
  }

  void flush() {
    std::vector<Pending*> order;
    for (Pending& pending : pending_) {
      if (touches(pending.slice.interval, within_)) {
        order.push_back(&pending);
      }
    }
    std::stable_sort(order.begin(), order.end(), [](const Pending* a, const Pending* b) {
      return std::tie(a->slice.interval.start, b->slice.interval.end) <
             std::tie(b->slice.interval.start, a->slice.interval.end);
    });
    std::vector<const MemberRecord*> members;
    for (Pending* pending : order) {
      if (pending->slice.kind == SliceKind::kCommunication) {
        const Kernel& kernel = *std::get<const Kernel*>(pending->slice.source);
        members.clear();
        if (const auto row = timeline_.overlay().find_row(group_.rank, kernel.device)) {
          members = timeline_.overlay().members_in_kernel(*row, kernel.stream,
                                                          pending->slice.interval.start);
        }
        pending->slice.members = members;
      }
      tracks_.sink().add_slice(*pending->track, pending->slice);
    }
  }

  std::uint64_t launch_id(Correlation correlation) const {
    // Correlations are unique within a process only. The odd factor keeps them so.
    constexpr std::uint64_t kSpread = 0x9E3779B97F4A7C15;
    const auto number = std::find(group_.processes.begin(), group_.processes.end(), &process_) -
                        group_.processes.begin();
    const std::uint64_t owner = (std::uint64_t{1} + group_.rank.value) << 44 | number << 36;
    return correlation == 0 ? 0 : (owner + correlation) * kSpread;
  }

  const Track& track(Lane lane, std::uint64_t number, DeviceIndex device = 0) {
    const Track*& known = known_tracks_[{lane, number, device}];
    if (known == nullptr) {
      known = &make_track(lane, number, device);
    }
    return *known;
  }

  const Track& make_track(Lane lane, std::uint64_t number, DeviceIndex device) {
    // A rank's processes are read one after another, so they cannot share a track.
    const bool is_main = &process_ == group_.processes.front();
    const std::string owner =
        is_main ? "" : fmt::format(" ({} {})", process_.program, process_.pid);
    const auto on_thread = [&](std::string_view part, TrackShape shape) -> const Track& {
      return tracks_.get(fmt::format("{}{}{}", thread_name(number), owner, part), Section::kCpu,
                         shape);
    };
    switch (lane) {
      case Lane::kStream:
        return tracks_.get(fmt::format("GPU {} stream {}{}", device, number, owner), Section::kGpu,
                           TrackShape::kFlat);
      case Lane::kThread:
        return on_thread("", TrackShape::kNested);
      case Lane::kPython:
        return on_thread(" · Python", TrackShape::kNested);
      case Lane::kSpans:
        return on_thread(" · start/end ranges", TrackShape::kFlat);
      case Lane::kUnfinished:
        return on_thread(" · unfinished", TrackShape::kNested);
      case Lane::kStates:
        return on_thread(" · state", TrackShape::kFlat);
      case Lane::kSamples:
        return on_thread(" · samples", TrackShape::kFlat);
      default:
        return tracks_.get((lane == Lane::kSends ? "NCCL sends" : "NCCL receives") + owner,
                           Section::kNetwork, TrackShape::kFlat);
    }
  }

  std::string thread_name(ThreadId thread) const {
    const auto& names = process_.facts.thread_names;
    const auto named = std::find_if(names.rbegin(), names.rend(),
                                    [&](const ThreadName& name) { return name.thread == thread; });
    std::string name = named == names.rend() ? "" : process_.facts.strings[named->name];
    const std::string number = std::to_string(thread);
    if (name.find(number) != std::string::npos) {
      return name;
    }
    return name.empty() ? "Thread " + number : fmt::format("Thread {} {}", number, name);
  }

  const Timeline& timeline_;
  const Group& group_;
  const Process& process_;
  const clocksync::ClockFit& clock_;
  AlignedInterval within_;
  TrackSet& tracks_;
  analysis::KernelClassifier classifier_;
  const StringTable* strings_ = nullptr;
  std::vector<Pending> pending_;
  std::map<std::tuple<Lane, std::uint64_t, DeviceIndex>, const Track*> known_tracks_;
  std::unordered_map<StringId, KernelName> kernel_names_;
  std::map<std::pair<ThreadId, StringId>, OpenRange> open_;
  std::map<std::pair<ThreadId, StringId>, LocalTime> latest_ends_;
};

}  // namespace

std::size_t read_process_tracks(const Timeline& timeline, const Group& group,
                                const Process& process, AlignedInterval within, TrackSet& tracks) {
  // Far enough to see the next notice of a range that is still open.
  const bool ended_well = process.ending && process.ending->kind != EndKind::kSignalled;
  const Nanos margin = ended_well ? 1 : 2 * kSecond;
  const clocksync::ClockFit& clock = timeline.overlay().clocks()[process.clock];
  WindowReader reader(process, kSliceTables,
                      clock.to_local({within.start - 1, within.end + margin}));
  ProcessTracks slices(timeline, group, process, within, tracks);
  while (const Batch* batch = reader.next()) {
    slices.add_window(*batch);
  }
  slices.finish();
  return reader.unreadable_events();
}

}  // namespace dprof::report
