#include "analysis/host/code_profile.h"

#include <algorithm>

#include "trace/frames.h"
#include "trace/median.h"
#include "trace/window_reader.h"

namespace dprof::analysis {
namespace {

void add_sample(double ns, ThreadActivity activity, StackTime& time) {
  time.add({.ns = ns,
            .variance = ns * ns,
            .asleep_ns = activity == ThreadActivity::kSleeping ? ns : 0,
            .in_io_ns = activity == ThreadActivity::kInIo ? ns : 0,
            .running_ns = activity == ThreadActivity::kRunning ? ns : 0});
}

bool add_python_samples(const Process& process, const LocalStretches& within,
                        CodeProfile& profile) {
  WindowReader reader(process, {Table::kPythonSamples},
                      {within.front().start, within.back().end + kLongestSampleNs});
  std::unordered_map<StringId, StackTime> times;
  std::optional<PythonSample> last;
  while (const Batch* window = reader.next()) {
    for (const PythonSample& sample : window->python_samples) {
      if (last && sample.time - last->time < kLongestSampleNs &&
          length_within(within, {last->time, last->time + 1}) > 0) {
        add_sample(static_cast<double>(sample.time - last->time), last->activity,
                   times[last->stack]);
      }
      last = sample;
    }
  }
  for (const auto& [stack, time] : times) {
    profile[reader.strings()[stack]].add(time);
  }
  return last.has_value();
}

/// Sweeps one thread's imported frames, which come by start and then outermost first.
class FrameSweep {
 public:
  void open(const Range& frame, std::string_view name, const LocalStretches& within) {
    advance(frame.start, within);
    const Frame read = Frame::read_imported(name);
    const std::string outer = open_.empty() ? "" : open_.back().stack;
    open_.push_back({frame.end, read.is_plumbing() ? outer
                                : outer.empty()    ? read.text()
                                                   : read.text() + '\n' + outer});
    ++frames;
  }

  void advance(LocalTime time, const LocalStretches& within) {
    while (!open_.empty()) {
      const LocalTime until = std::min(time, open_.back().end);
      if (const Nanos ns = until > now_ ? length_within(within, {now_, until}) : 0; ns > 0) {
        profile[open_.back().stack].ns += static_cast<double>(ns);
      }
      now_ = std::max(now_, until);
      if (open_.back().end > time) {
        break;
      }
      open_.pop_back();
    }
    now_ = time;
  }

  CodeProfile profile;
  std::size_t frames = 0;

 private:
  struct OpenFrame {
    LocalTime end;
    std::string stack;
  };

  std::vector<OpenFrame> open_;
  LocalTime now_ = LocalTime::min();
};

void add_imported_frames(const Process& process, const LocalStretches& within,
                         CodeProfile& profile) {
  std::map<ThreadId, FrameSweep> threads;
  WindowReader reader(process, {Table::kRanges}, hull(within.front(), within.back()));
  while (const Batch* window = reader.next()) {
    for (const Range& range : window->ranges) {
      if (range.kind == RangeKind::kPythonFunction) {
        threads[range.thread].open(range, window->strings[range.name], within);
      }
    }
  }
  // The thread that runs the steps makes the most calls.
  const auto busiest =
      std::ranges::max_element(threads, {}, [](const auto& each) { return each.second.frames; });
  if (busiest != threads.end()) {
    busiest->second.advance(within.back().end, within);
    for (const auto& [stack, time] : busiest->second.profile) {
      profile[stack].add(time);
    }
  }
}

/// These are taken only while the main thread runs, so each stands for the usual gap.
void add_native_samples(const Process& process, const LocalStretches& within,
                        CodeProfile& profile) {
  WindowReader reader(process, {Table::kStackSamples}, hull(within.front(), within.back()));
  std::vector<Nanos> gaps;
  std::optional<LocalTime> last;
  std::unordered_map<StringId, double> counts;
  while (const Batch* window = reader.next()) {
    for (const StackSample& sample : window->stack_samples) {
      if (sample.thread == static_cast<ThreadId>(process.pid)) {
        gaps.push_back(sample.time - last.value_or(sample.time));
        last = sample.time;
        counts[sample.place] += length_within(within, {sample.time, sample.time + 1}) > 0 ? 1 : 0;
      }
    }
  }
  StackTime one;
  add_sample(static_cast<double>(median(std::move(gaps)).value_or(0)), ThreadActivity::kRunning,
             one);
  for (const auto& [place, count] : counts) {
    StackTime all;
    all.add(one, count);
    all.variance = count * one.variance;
    profile[reader.strings()[place]].add(all);
  }
}

}  // namespace

void StackTime::add(const StackTime& other, double factor) {
  ns += factor * other.ns;
  variance += factor * factor * other.variance;
  asleep_ns += factor * other.asleep_ns;
  in_io_ns += factor * other.in_io_ns;
  running_ns += factor * other.running_ns;
}

void add_code_profile(const Process& process, const LocalStretches& within, CodeProfile& profile) {
  if (within.empty()) {
    return;
  }
  if (process.recorder != "dprof") {
    add_imported_frames(process, within, profile);
  } else if (!add_python_samples(process, within, profile)) {
    add_native_samples(process, within, profile);
  }
}

CodeProfile read_code_profile(const Run& run, const clocksync::ClockModel& clocks, Rank rank,
                              const Stretches& within) {
  CodeProfile profile;
  for (const Process* process : run.processes_of(rank)) {
    LocalStretches local;
    for (const AlignedInterval interval : within) {
      extend(local, clocks[process->clock].to_local(interval));
    }
    if (process->role == ProcessRole::kRank) {
      add_code_profile(*process, local, profile);
    }
  }
  return profile;
}

}  // namespace dprof::analysis
