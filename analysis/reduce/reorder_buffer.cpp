#include "analysis/reduce/reorder_buffer.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "trace/names.h"

namespace dprof::analysis {
namespace {

/// Far more than the launches that CUDA lets a host queue up, which is about a thousand a stream.
constexpr std::size_t kHeldEvents = 32'768;
/// Below this, a copy's fixed cost exceeds the time that its bytes take on PCIe.
constexpr std::int64_t kSmallCopyBytes = 64 << 10;
/// A thread with under a twentieth of the calls prefetches or watches; it does not set the pace.
constexpr std::size_t kSideThreadRatio = 20;

bool issues_work(CudaCallKind kind) {
  return kind == CudaCallKind::kLaunch || kind == CudaCallKind::kGraphLaunch ||
         kind == CudaCallKind::kCopy || kind == CudaCallKind::kBlockingCopy ||
         kind == CudaCallKind::kMemset;
}

/// Gloo's start and the host's wait for it take the places of MPI's calls.
HostEvent gloo_call(LocalInterval interval, std::uint32_t label) {
  return {.start = interval.start.ns,
          .end = interval.end.ns,
          .label = label,
          .action = HostAction::kMpiCall};
}

/// Merges the rows from `middle` on into those from `first` on, which keep their place on a tie.
template <class Row>
void merge_by_start(std::vector<Row>& rows, std::size_t first, std::size_t middle) {
  std::inplace_merge(rows.begin() + first, rows.begin() + middle, rows.end(),
                     [](const Row& a, const Row& b) { return a.start < b.start; });
}

template <class Row, class Settled>
std::vector<Row> take_front(std::vector<Row>& rows, Settled settled) {
  const auto rest = std::partition_point(rows.begin(), rows.end(), settled);
  std::vector<Row> kept(rest, rows.end());
  rows.erase(rest, rows.end());
  return std::exchange(rows, std::move(kept));
}

/// Each lane is in order already, and one usually has most of the work, so only the rest is sorted.
void sort_by_issue(std::vector<GpuWork>& all, std::size_t lanes) {
  if (all.empty()) {
    return;
  }
  std::vector<std::size_t> counts(lanes);
  for (const GpuWork& work : all) {
    ++counts[work.lane];
  }
  const auto busiest = std::ranges::max_element(counts) - counts.begin();
  std::vector<GpuWork> rest;
  rest.reserve(all.size() - counts[busiest]);
  auto kept = all.begin();
  for (const GpuWork& work : all) {
    (work.lane == busiest ? *kept++ : rest.emplace_back()) = work;
  }
  const auto earlier = [](const GpuWork& a, const GpuWork& b) {
    return std::pair(a.issued, a.start) < std::pair(b.issued, b.start);
  };
  std::ranges::stable_sort(rest, earlier);
  // Merging from the back needs no more room.
  for (auto out = all.end(); !rest.empty(); rest.pop_back()) {
    while (kept != all.begin() && earlier(rest.back(), kept[-1])) {
      *--out = *--kept;
    }
    *--out = rest.back();
  }
}

/// Finds a call by its correlation. Those count up, so their low bits are a good hash.
class LaunchIndex {
 public:
  explicit LaunchIndex(const std::vector<HostEvent>& events)
      : events_(events), slots_(std::bit_ceil(2 * events.size() + 1), kNoIndex) {
    for (std::uint32_t index = 0; index < events.size(); ++index) {
      const HostEvent& event = events[index];
      if (event.action == HostAction::kCudaCall && event.correlation != 0) {
        std::uint32_t& slot = slots_[slot_of(event.correlation)];
        slot = std::min(slot, index);
      }
    }
  }

  const HostEvent* find(Correlation correlation) const {
    const std::uint32_t index = slots_[slot_of(correlation)];
    return index == kNoIndex ? nullptr : &events_[index];
  }

 private:
  std::size_t slot_of(Correlation correlation) const {
    const std::size_t mask = slots_.size() - 1;
    // An odd stride from the high bits keeps two dense runs of numbers from piling up.
    const std::size_t stride = (correlation * 0x9e3779b97f4a7c15) >> 32 | 1;
    std::size_t slot = correlation & mask;
    while (slots_[slot] != kNoIndex && events_[slots_[slot]].correlation != correlation) {
      slot = (slot + stride) & mask;
    }
    return slot;
  }

  const std::vector<HostEvent>& events_;
  std::vector<std::uint32_t> slots_;
};

}  // namespace

void ReorderBuffer::add(const ReducedBatch& batch) {
  // Pages that stay unused cost nothing, and growing step by step would copy the rest twice over.
  if (batch.events.event_count() >= kHeldEvents / 8) {
    host_.reserve(kHeldEvents);
    gpu_.reserve(kHeldEvents);
  }
  add_gpu_work(batch);
  const std::size_t first = host_.size();
  add_ranges(batch.events);
  std::size_t middle = host_.size();
  for (const Sync& sync : batch.events.syncs) {
    host_.emplace_back() = {.start = sync.time.ns,
                            .end = sync.time.ns,
                            .correlation = sync.correlation,
                            .subject = sync.event,
                            .label = lane_of(sync.device, sync.stream),
                            .action = HostAction::kSync,
                            .sync = sync.kind};
  }
  merge_by_start(host_, first, middle);
  middle = host_.size();
  add_calls(batch.events);
  merge_by_start(host_, first, middle);
  middle = host_.size();
  add_mpi(batch);
  merge_by_start(host_, first, middle);
  add_gloo_waits(batch);
}

std::uint16_t ReorderBuffer::lane_of(DeviceIndex device, StreamId stream) {
  for (const std::uint16_t lane : own_lanes_) {
    if (lanes_[lane].stream == stream && (lanes_[lane].device == device || device == kUnknown)) {
      return lane;
    }
  }
  // Past this, streams share the last lane: their order is then stricter than it was.
  constexpr std::size_t kMostStreams = 1024;
  if (own_lanes_.size() < kMostStreams) {
    own_lanes_.push_back(static_cast<std::uint16_t>(lanes_.size()));
    lanes_.push_back({std::max(device, 0), stream});
  }
  return own_lanes_.back();
}

void ReorderBuffer::add_gpu_work(const ReducedBatch& batch) {
  const Batch& events = batch.events;
  const std::size_t first = gpu_.size();
  for (std::size_t index = 0; index < events.kernels.size(); ++index) {
    const Kernel& kernel = events.kernels[index];
    if (batch.kernel_spans[index] != kUntimedKernel) {
      const std::uint32_t shape = labels_.shape(kernel, events.strings, shapes_);
      gpu_.emplace_back() = {.start = kernel.start.ns,
                             .end = kernel.end.ns,
                             .issued = kernel.start.ns,
                             .correlation = kernel.correlation,
                             .label = shapes_[shape].label,
                             .shape = shape,
                             .span = batch.kernel_spans[index],
                             .lane = lane_of(kernel.device, kernel.stream)};
    }
  }
  const std::size_t middle = gpu_.size();
  add_copies(batch);
  merge_by_start(gpu_, first, middle);
}

/// The copies of one collective become one piece of work, as a kernel would be.
void ReorderBuffer::add_copies(const ReducedBatch& batch) {
  for (std::size_t index = 0; index < batch.events.memory_ops.size(); ++index) {
    const MemoryOp& copy = batch.events.memory_ops[index];
    const CopiedSpan part = batch.copy_spans.empty() ? CopiedSpan{} : batch.copy_spans[index];
    if (part.span != kNoIndex && !part.is_first) {
      const auto whole = std::ranges::find(gpu_.rbegin(), gpu_.rend(), part.span, &GpuWork::span);
      if (whole != gpu_.rend()) {
        whole->end = std::max(whole->end, copy.end.ns);
      }
      continue;
    }
    const bool small =
        copy.kind != MemoryOpKind::kMemset && copy.bytes >= 0 && copy.bytes < kSmallCopyBytes;
    const bool pageable =
        copy.source == MemoryKind::kPageable || copy.destination == MemoryKind::kPageable;
    if (copy.start.ns != 0 && copy.end >= copy.start) {
      gpu_.emplace_back() = {.start = copy.start.ns,
                             .end = copy.end.ns,
                             .issued = copy.start.ns,
                             .correlation = copy.correlation,
                             .label = labels_.copy(copy.kind),
                             .span = part.span,
                             .lane = lane_of(copy.device, copy.stream),
                             .memory = true,
                             .pageable = pageable && !small,
                             .small = small,
                             .waited_ns = part.is_first ? copy.start - part.start : 0};
    }
  }
}

/// Autograd's operators in a row become one range.
void ReorderBuffer::add_ranges(const Batch& events) {
  const std::uint32_t backward = labels_.named(kBackward);
  std::size_t growing = kNoIndex;
  for (const Range& range : events.ranges) {
    const std::uint32_t label = labels_.range(range, events.strings);
    const bool autograd = label == backward && range.kind == RangeKind::kOperator;
    if (autograd && growing != kNoIndex) {
      host_[growing].end = std::max(host_[growing].end, range.end.ns);
      continue;
    }
    if (autograd) {
      growing = host_.size();
    } else if (growing != kNoIndex && range.start.ns >= host_[growing].end) {
      growing = kNoIndex;
    }
    if (label != 0 && range.end >= range.start) {
      host_.emplace_back() = {
          .start = range.start.ns, .end = range.end.ns, .subject = range.thread, .label = label};
    }
  }
}

void ReorderBuffer::add_calls(const Batch& events) {
  for (const CudaCall& call : events.cuda_calls) {
    const bool may_block = call.end - call.start >= kBlockingCallNs ||
                           call.kind >= CudaCallKind::kEventSync ||
                           call.kind == CudaCallKind::kBlockingCopy;
    if (call.end < call.start || (call.kind == CudaCallKind::kOther && !may_block)) {
      continue;
    }
    if (issues_work(call.kind)) {
      saw_launch_ = true;
      count_call(call.thread);
    }
    host_.emplace_back() = {.start = call.start.ns,
                            .end = call.end.ns,
                            .correlation = call.correlation,
                            .subject = call.thread,
                            .label = may_block ? labels_.call(call.name, events.strings) : 0,
                            .action = HostAction::kCudaCall,
                            .call = call.kind};
  }
}

void ReorderBuffer::add_mpi(const ReducedBatch& batch) {
  const Batch& events = batch.events;
  const std::size_t first = host_.size();
  for (const MpiCall& call : events.mpi_calls) {
    count_call(call.thread);
    host_.emplace_back() = {.start = call.start.ns,
                            .end = std::max(call.start, call.end).ns,
                            .correlation = call.id,
                            .subject = call.thread,
                            .label = labels_.call(call.name, events.strings),
                            .action = HostAction::kMpiCall};
  }
  std::size_t middle = host_.size();
  for (std::size_t index = 0; index < events.operations.size(); ++index) {
    const Operation& operation = events.operations[index];
    if (const SpanIndex span = batch.operation_spans[index]; span != kNoIndex) {
      unfinished_[operation.id] = span;
      if (operation.library == Library::kGloo) {
        host_.push_back(
            gloo_call({operation.time, operation.time}, labels_.function(operation.function)));
      }
      host_.emplace_back() = {
          operation.time.ns,    operation.time.ns, operation.correlation, span, 0,
          HostAction::kMpiStart};
    }
  }
  merge_by_start(host_, first, middle);
  middle = host_.size();
  auto gloo = batch.gloo_waits.begin();
  for (const Completion& completion : events.completions) {
    if (gloo != batch.gloo_waits.end() && gloo->operation == completion.operation) {
      ++gloo;
    } else if (const auto started = unfinished_.extract(completion.operation)) {
      host_.emplace_back() = {
          completion.time.ns,    completion.time.ns, completion.call, started.mapped(), 0,
          HostAction::kMpiFinish};
    }
  }
  merge_by_start(host_, first, middle);
}

/// A wait may have begun in an earlier batch. It goes after what ended the host's work, and
/// finishes its operation.
void ReorderBuffer::add_gloo_waits(const ReducedBatch& batch) {
  if (batch.gloo_waits.empty()) {
    return;
  }
  const std::size_t middle = host_.size();
  for (const GlooWait& wait : batch.gloo_waits) {
    if (const auto started = unfinished_.extract(wait.operation)) {
      const Nanos start = wait.interval.start.ns;
      host_.push_back(gloo_call(wait.interval, labels_.function(wait.function)));
      host_.push_back({.start = start,
                       .end = start,
                       .subject = started.mapped(),
                       .action = HostAction::kMpiFinish});
    }
  }
  merge_by_start(host_, 0, middle);
}

void ReorderBuffer::count_call(ThreadId thread) {
  for (auto& [known, calls] : calls_by_thread_) {
    if (known == thread) {
      ++calls;
      return;
    }
  }
  calls_by_thread_.emplace_back(thread, 1);
}

std::size_t ReorderBuffer::calls_of(ThreadId thread) const {
  const auto found =
      std::ranges::find(calls_by_thread_, thread, [](const auto& each) { return each.first; });
  return found == calls_by_thread_.end() ? 0 : found->second;
}

/// Keeps the calls of the threads that drive the job, the ranges of all that make calls, and MPI.
void ReorderBuffer::drop_side_threads() {
  std::size_t most = 0;
  for (const auto& [thread, calls] : calls_by_thread_) {
    most = std::max(most, calls);
  }
  // Threads come in long runs, so the last one's count is kept.
  std::pair<ThreadId, std::size_t> last(0, calls_of(0));
  std::erase_if(host_, [&](const HostEvent& event) {
    if (most == 0 || event.action > HostAction::kCudaCall) {
      return false;
    }
    if (event.subject != last.first) {
      last = {event.subject, calls_of(event.subject)};
    }
    return last.second == 0 ||
           (event.action == HostAction::kCudaCall && last.second * kSideThreadRatio < most);
  });
}

void ReorderBuffer::find_launches() {
  const LaunchIndex launches(host_);
  // A stream runs its work in the order of issue, which bounds the issue of work with no launch.
  std::vector<Nanos> next_issue(lanes_.size(), std::numeric_limits<Nanos>::max());
  for (auto work = gpu_.rbegin(); work != gpu_.rend(); ++work) {
    if (const HostEvent* launch = launches.find(work->correlation)) {
      work->issued = launch->start;
      work->launched = true;
    }
    if (work->issued > next_issue[work->lane]) {
      work->issued = next_issue[work->lane];
      work->launched = false;
    }
    next_issue[work->lane] = work->issued;
  }
  sort_by_issue(gpu_, lanes_.size());
}

bool ReorderBuffer::full() const {
  return gpu_.size() >= 4 * kHeldEvents || host_.size() >= 16 * kHeldEvents;
}

OrderedEvents ReorderBuffer::take(bool all) {
  const bool host_unseen = !gpu_.empty() && !saw_launch_;
  drop_side_threads();
  find_launches();
  Nanos until = std::numeric_limits<Nanos>::max();
  if (!all && gpu_.size() >= 4 * kHeldEvents) {
    // One launch of a huge graph can hold it all.
    until = std::max(gpu_[gpu_.size() - kHeldEvents].issued, gpu_.front().issued + 1);
  } else if (!all) {
    until = host_.empty() ? until : host_[host_.size() * 3 / 4].start;
  }
  return {take_front(host_, [&](const HostEvent& event) { return event.start < until; }),
          take_front(gpu_, [&](const GpuWork& work) { return work.issued < until; }), host_unseen};
}

}  // namespace dprof::analysis
