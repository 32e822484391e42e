#include "analysis/host/cpu_sum.h"

#include <algorithm>
#include <map>

#include "analysis/host/thread_record.h"
#include "trace/window_reader.h"

namespace dprof::analysis {

std::vector<FunctionSamples> sum_cpu_samples(const Run& run, const NumberSet& ranks) {
  std::map<std::string, FunctionSamples> functions;
  for (const Process& process : run.processes) {
    if (!process.rank || !ranks.contains(process.rank->value)) {
      continue;
    }
    std::map<StringId, std::int64_t> stacks;
    WindowReader reader(process, {Table::kStackSamples});
    while (const Batch* window = reader.next()) {
      for (const StackSample& sample : window->stack_samples) {
        ++stacks[sample.stack];
      }
    }
    for (const auto& [stack, count] : stacks) {
      const std::vector<std::string_view> frames = distinct_frames(reader.strings()[stack]);
      for (const std::string_view frame : frames) {
        FunctionSamples& sum = functions[std::string(frame)];
        sum.total += count;
        sum.self += frame == frames.front() ? count : 0;
      }
    }
  }
  std::vector<FunctionSamples> sums;
  sums.reserve(functions.size());
  for (const auto& [name, sum] : functions) {
    sums.push_back({name, sum.self, sum.total});
  }
  std::ranges::stable_sort(sums, std::greater(), [](const FunctionSamples& sum) {
    return std::pair(sum.self, sum.total);
  });
  return sums;
}

std::vector<ThreadTimes> sum_thread_states(const Run& run, const NumberSet& ranks) {
  std::vector<ThreadTimes> sums;
  for (const Process& process : run.processes) {
    if (!process.rank || !ranks.contains(process.rank->value)) {
      continue;
    }
    std::map<ThreadId, ThreadTimes> threads;
    WindowReader reader(process, {Table::kThreadStates});
    while (const Batch* window = reader.next()) {
      for (const ThreadState& state : window->thread_states) {
        auto& times = threads[state.thread].ns;
        if (const auto index = static_cast<std::size_t>(state.activity); index < times.size()) {
          times[index] += state.end - state.start;
        }
      }
    }
    for (const ThreadName& named : process.facts.thread_names) {
      if (const auto thread = threads.find(named.thread); thread != threads.end()) {
        thread->second.name = process.facts.strings[named.name];
      }
    }
    for (const auto& [id, times] : threads) {
      sums.push_back({*process.rank, id, times.name, times.ns});
    }
  }
  return sums;
}

}  // namespace dprof::analysis
