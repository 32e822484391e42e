#include "analysis/host/thread_record.h"

#include <algorithm>
#include <array>

#include "trace/frames.h"
#include "trace/window_reader.h"

namespace dprof::analysis {

namespace {

bool waits_for_gpu(const CudaCall& call) {
  return call.kind == CudaCallKind::kEventSync || call.kind == CudaCallKind::kStreamSync ||
         call.kind == CudaCallKind::kDeviceSync || call.kind == CudaCallKind::kBlockingCopy;
}

/// Gives each moment to the first activity that claims it.
void separate_activities(ThreadRecord& record, std::map<ThreadActivity, Stretches>& states,
                         const Stretches& waiting) {
  Stretches taken = waiting;
  const auto claim = [&](Stretches& own, const Stretches& more) {
    own.insert(own.end(), more.begin(), more.end());
    own = without(united(std::move(own)), taken);
    taken.insert(taken.end(), own.begin(), own.end());
    taken = united(std::move(taken));
  };
  claim(record.collecting, {});
  claim(record.stopped, states[ThreadActivity::kStopped]);
  claim(record.in_io, states[ThreadActivity::kInIo]);
  claim(record.sleeping, states[ThreadActivity::kSleeping]);
  claim(record.descheduled, states[ThreadActivity::kDescheduled]);
  claim(record.running, states[ThreadActivity::kRunning]);
  std::erase_if(record.samples, [&](const ThreadRecord::Sample& sample) {
    return covers(waiting, sample.time) || covers(record.collecting, sample.time) ||
           covers(record.in_io, sample.time);
  });
}

}  // namespace

bool is_io_call(std::string_view name) {
  constexpr std::array<std::string_view, 10> kParts{"read",  "write", "open", "sync", "fclose",
                                                    "fgets", "flock", "recv", "send", "connect"};
  if (name.starts_with("pthread_")) {
    return false;
  }
  return std::ranges::any_of(
      kParts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

std::vector<std::string_view> distinct_frames(std::string_view stack) {
  std::vector<std::string_view> frames;
  for (const std::string_view frame : frames_of(stack)) {
    if (std::ranges::find(frames, frame) == frames.end()) {
      frames.push_back(frame);
    }
  }
  return frames;
}

ThreadRecord read_thread_record(const Process& process, const clocksync::ClockFit& clock,
                                ThreadId thread, AlignedInterval within) {
  const auto clipped = [&](const auto& event) {
    return AlignedInterval{std::max(clock.to_aligned(event.start), within.start),
                           std::min(clock.to_aligned(event.end), within.end)};
  };
  ThreadRecord record;
  std::map<ThreadActivity, Stretches> states;
  std::vector<AlignedInterval> waiting;
  WindowReader reader(process,
                      {Table::kRanges, Table::kStackSamples, Table::kThreadStates, Table::kMpiCalls,
                       Table::kCudaCalls},
                      clock.to_local(within));
  while (const Batch* window = reader.next()) {
    for (const Range& range : window->ranges) {
      // A collection on any thread holds the interpreter's lock.
      if (range.kind == RangeKind::kGarbageCollection) {
        extend(record.collecting, clipped(range));
      } else if (range.kind == RangeKind::kOsCall && range.thread == thread) {
        const std::string& name = window->strings[range.name];
        extend(record.os_calls[name], clipped(range));
        extend(is_io_call(name) ? record.in_io : record.sleeping, clipped(range));
      }
    }
    for (const MpiCall& call : window->mpi_calls) {
      if (call.thread == thread) {
        waiting.push_back(clipped(call));
      }
    }
    for (const CudaCall& call : window->cuda_calls) {
      if (call.thread == thread && waits_for_gpu(call)) {
        waiting.push_back(clipped(call));
      }
    }
    for (const ThreadState& state : window->thread_states) {
      if (state.thread == thread) {
        extend(states[state.activity], clipped(state));
      }
    }
    for (const StackSample& sample : window->stack_samples) {
      if (sample.thread == thread) {
        record.samples.push_back(
            {clock.to_aligned(sample.time), record.stacks.intern(window->strings[sample.stack])});
      }
    }
  }
  separate_activities(record, states, united(std::move(waiting)));
  return record;
}

}  // namespace dprof::analysis
