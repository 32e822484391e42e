#include "trace/attempts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "trace/errors.h"

namespace dprof {
namespace {

/// When each attempt began, for one rank or one clock.
using AttemptStarts = std::map<int, LocalTime>;

const Worker* worker_of(const Process& process) {
  return process.rank && !process.facts.workers.empty() ? &process.facts.workers.back() : nullptr;
}

/// torchrun's count of restarts alone would not do: a node that follows another's restart does not
/// count it. So each new worker of a rank is a new attempt, too.
void number_workers(std::vector<Process*> of_one_rank) {
  std::ranges::stable_sort(of_one_rank, {},
                           [](const Process* process) { return worker_of(*process)->time; });
  std::map<std::pair<std::int64_t, int>, int> attempt_by_worker;
  std::int64_t latest = -1;
  for (Process* process : of_one_rank) {
    const Worker& worker = *worker_of(*process);
    const std::int64_t earliest = worker.pid == 0 ? latest : latest + 1;
    process->attempt = static_cast<int>(
        std::clamp<std::int64_t>(std::max<std::int64_t>(earliest, worker.restarts), 0, INT32_MAX));
    if (worker.pid != 0) {
      const auto known =
          attempt_by_worker.try_emplace({worker.pid, worker.restarts}, process->attempt).first;
      process->attempt = known->second;
      latest = std::max<std::int64_t>(latest, process->attempt);
    }
  }
}

template <class Key>
auto find_starts(const Run& run, Key key_of) {
  std::map<std::invoke_result_t<Key, const Process&>, AttemptStarts> starts;
  for (const Process& process : run.processes) {
    if (const Worker* worker = worker_of(process)) {
      LocalTime& start =
          starts[key_of(process)].try_emplace(process.attempt, worker->time).first->second;
      start = std::min(start, worker->time);
    }
  }
  return starts;
}

auto starts_by_clock(const Run& run) {
  return find_starts(run, [](const Process& process) { return process.clock; });
}

/// The attempt that was under way at `time`: the first, if none had begun. Null if there is none.
std::optional<int> attempt_at(const AttemptStarts& starts, LocalTime time) {
  std::optional<int> found;
  for (const auto& [attempt, start] : starts) {
    found = !found || start <= time ? attempt : found;
  }
  return found;
}

/// Of a process that serves every attempt, such as a host's counters, keeps one attempt's part.
void narrow(Process& process, int attempt, const AttemptStarts& on_its_clock,
            std::map<Rank, AttemptStarts>& by_rank) {
  std::erase_if(process.blocks, [&](const auto& block) {
    return attempt_at(on_its_clock, block->last()).value_or(attempt) < attempt ||
           attempt_at(on_its_clock, block->first()).value_or(attempt) > attempt;
  });
  std::erase_if(process.facts.summaries, [&](const IterationSummary& summary) {
    return attempt_at(by_rank[summary.rank], summary.end) != attempt;
  });
}

void uncount_quality(const Process& process, Run& run) {
  for (const QualityCount& row : process.facts.quality) {
    const std::string& counter = process.facts.strings[row.counter];
    if ((run.quality[counter] -= row.count) == 0) {
      run.quality.erase(counter);
    }
  }
}

std::vector<int> numbers_in(const Run& whole) {
  std::set<int> numbers;
  for (const Process& process : whole.processes) {
    if (process.rank) {
      numbers.insert(process.attempt);
    }
  }
  return {numbers.begin(), numbers.end()};
}

Run one_attempt(const std::shared_ptr<const Run>& whole, int attempt) {
  Run run{whole->name, {}, whole->quality, whole->warnings, attempt, whole};
  run.settings = whole->settings;
  run.unread_events = whole->unread_events;
  run.histories = whole->histories;
  auto by_clock = starts_by_clock(*whole);
  auto by_rank = find_starts(*whole, [](const Process& process) { return *process.rank; });
  for (const Process& process : whole->processes) {
    if (!process.rank) {
      narrow(run.processes.emplace_back(process), attempt, by_clock[process.clock], by_rank);
    } else if (process.attempt == attempt) {
      run.processes.push_back(process);
    } else {
      uncount_quality(process, run);
    }
  }
  run.warnings.push_back(
      fmt::format("the job has {} attempts, and this is attempt {} alone; --attempt picks another",
                  numbers_in(*whole).size(), attempt));
  return run;
}

}  // namespace

Run split_attempts(Run whole) {
  std::map<std::pair<Rank, std::string>, std::vector<Process*>> workers;
  for (Process& process : whole.processes) {
    if (process.rank && worker_of(process) != nullptr) {
      workers[{*process.rank, process.clock}].push_back(&process);
    }
  }
  if (workers.empty()) {
    return whole;
  }
  for (auto& [rank, processes] : workers) {
    number_workers(std::move(processes));
  }
  auto by_clock = starts_by_clock(whole);
  for (Process& process : whole.processes) {
    if (process.rank && worker_of(process) == nullptr) {
      const LocalTime start = process.extent().value_or(LocalInterval{}).start;
      process.attempt = attempt_at(by_clock[process.clock], start).value_or(0);
    }
  }
  const std::vector<int> numbers = numbers_in(whole);
  whole.attempt = numbers.back();
  return numbers.size() == 1
             ? std::move(whole)
             : one_attempt(std::make_shared<const Run>(std::move(whole)), numbers.back());
}

std::vector<int> attempts_of(const Run& run) {
  return run.all_attempts ? numbers_in(*run.all_attempts) : std::vector<int>{run.attempt};
}

Run select_attempt(const Run& run, int attempt) {
  const std::vector<int> numbers = attempts_of(run);
  if (!std::ranges::binary_search(numbers, attempt)) {
    throw UsageError(fmt::format("--attempt {}: the run has {} {}", attempt,
                                 numbers.size() == 1 ? "only attempt" : "the attempts",
                                 fmt::join(numbers, ", ")));
  }
  return run.all_attempts ? one_attempt(run.all_attempts, attempt) : run;
}

bool is_failure(const Ending& ending) {
  return ending.kind == EndKind::kSignalled || (ending.kind == EndKind::kExited && ending.code > 0);
}

}  // namespace dprof
