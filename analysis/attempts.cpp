#include "analysis/attempts.h"

#include <algorithm>
#include <deque>

#include "analysis/analyse.h"
#include "analysis/iterations/wanted.h"
#include "trace/attempts.h"
#include "trace/errors.h"

namespace dprof::analysis {
namespace {

struct Attempt {
  Run run;
  Analysis found;
};

Analysis find_iterations(const Run& run, const Options& options) {
  Options few{.iteration_range = options.iteration_range,
              .comm_pattern = options.comm_pattern,
              .diagnose = false,
              .window_events = options.window_events,
              .most_iteration_bytes = options.most_iteration_bytes,
              .is_quick = options.is_quick,
              .threads = options.threads};
  try {
    return analyse(run, few);
  } catch (const UsageError&) {
    // The attempt ended before the range that --iteration names.
    few.iteration_range = kNoIterations;
    Analysis found = analyse(run, few);
    found.result.iterations.clear();
    found.result.iterations_left_out = 0;
    found.result.revisit_iterations = nullptr;
    return found;
  }
}

bool is_captured_throughout(const Run& run) {
  return std::ranges::none_of(run.processes, [](const Process& process) {
    return std::ranges::count(process.facts.capture_changes, CaptureLevel::kOff,
                              &CaptureChange::level) > 0;
  });
}

/// A rank without an ending may still run, and one whose status is not known may have called _exit,
/// as Ray's workers do. So these count only where another attempt or another rank shows a failure.
const Process* first_to_fail(const Attempt& attempt, bool is_last) {
  if (is_last && std::ranges::none_of(attempt.run.processes, [](const Process& process) {
        return process.role == ProcessRole::kRank && process.ending &&
               is_failure(*process.ending) && process.ending->code != kUnknown;
      })) {
    return nullptr;
  }
  const Process* first = nullptr;
  AlignedTime earliest = AlignedTime::max();
  for (const Process& process : attempt.run.processes) {
    const bool has_failed = process.ending ? is_failure(*process.ending) : !is_last;
    if (process.role != ProcessRole::kRank || !process.rank || !has_failed) {
      continue;
    }
    const LocalTime last_seen =
        process.ending ? process.ending->time : process.extent().value_or(LocalInterval{}).end;
    if (const AlignedTime time = attempt.found.clocks[process.clock].to_aligned(last_seen);
        time < earliest) {
      first = &process;
      earliest = time;
    }
  }
  return first;
}

/// The index and the end of the last iteration that a rank finished.
std::optional<std::pair<int, AlignedTime>> last_iteration_of(Rank rank, const Result& result) {
  std::optional<std::pair<int, AlignedTime>> last;
  result.for_each_iteration([&](const Iteration& iteration) {
    for (const RowIteration& part : iteration.rows) {
      if (result.rows[part.row].rank == rank) {
        last = {iteration.index, part.interval.end};
      }
    }
  });
  return last;
}

/// When an attempt's first process on a clock was seen. Null if it has none there.
std::optional<LocalTime> start_on(const std::string& clock, const Run& run) {
  std::optional<LocalTime> start;
  for (const Process& process : run.processes) {
    if (process.clock == clock && !process.facts.workers.empty()) {
      start = std::min(start.value_or(LocalTime::max()), process.facts.workers.back().time);
    }
  }
  return start;
}

/// Both ends are read on the failed rank's clock, since each attempt is aligned by itself. An
/// attempt that finished no iteration is lost from its start.
std::optional<Nanos> time_lost(const Process& failed, Rank rank, const Attempt& attempt,
                               const Attempt& next) {
  std::optional<LocalTime> from = start_on(failed.clock, attempt.run);
  std::optional<LocalTime> until = start_on(failed.clock, next.run);
  if (!from || !until) {
    return std::nullopt;
  }
  if (const auto last = last_iteration_of(rank, attempt.found.result)) {
    from = attempt.found.clocks[failed.clock].to_local(last->second);
  }
  if (const std::vector<Iteration>& resumed = next.found.result.iterations; !resumed.empty()) {
    until = next.found.clocks[failed.clock].to_local(resumed.front().interval.start);
  }
  return *until >= *from ? std::optional(*until - *from) : std::nullopt;
}

Nanos duration_of(const Attempt& attempt) {
  AlignedInterval whole = attempt.found.result.extent;
  for (const Process& process : attempt.run.processes) {
    if (!process.facts.workers.empty()) {
      const clocksync::ClockFit& clock = attempt.found.clocks[process.clock];
      const LocalTime start = process.facts.workers.back().time;
      const AlignedInterval life{clock.to_aligned(start),
                                 clock.to_aligned(process.ending ? process.ending->time : start)};
      whole = whole.length() <= 0 ? life
                                  : AlignedInterval{std::min(whole.start, life.start),
                                                    std::max(whole.end, life.end)};
    }
  }
  return whole.length();
}

AttemptOutcome outcome_without_failure(const Run& run) {
  AttemptOutcome outcome = AttemptOutcome::kFinished;
  for (const Process& process : run.processes) {
    if (process.role != ProcessRole::kRank) {
      continue;
    }
    if (!process.ending) {
      return AttemptOutcome::kUnfinished;
    }
    outcome = process.ending->code == 0 ? outcome : AttemptOutcome::kStopped;
  }
  return outcome;
}

AttemptSummary summarise(const Attempt& attempt, const Attempt* next, bool has_iterations) {
  const Result& result = attempt.found.result;
  const Process* failed = first_to_fail(attempt, next == nullptr);
  AttemptSummary summary{
      .number = attempt.run.attempt,
      .outcome = failed != nullptr ? AttemptOutcome::kFailed : outcome_without_failure(attempt.run),
      .ranks = attempt.run.ranks().size(),
      .iterations =
          result.iteration_count() + (result.history ? result.history->first_iteration : 0),
      .duration_ns = duration_of(attempt)};
  if (failed == nullptr) {
    return summary;
  }
  Failure failure{failed->rank.value_or(Rank{}), failed->host, failed->ending};
  if (has_iterations && is_captured_throughout(attempt.run)) {
    const auto last = last_iteration_of(failure.rank, result);
    failure.iteration = last ? last->first + 1 : 0;
    if (next != nullptr && is_captured_throughout(next->run)) {
      summary.lost_ns = time_lost(*failed, failure.rank, attempt, *next);
    }
  }
  for (const MemoryError& error : result.memory.errors) {
    if (error.rank == failure.rank && error.outcome != ErrorOutcome::kCaught) {
      failure.out_of_memory = error;
    }
  }
  summary.failure = std::move(failure);
  return summary;
}

}  // namespace

std::vector<AttemptSummary> summarise_attempts(const Run& run, const Options& options) {
  if (!run.all_attempts) {
    return {};
  }
  std::deque<Attempt> attempts;  // A result refers to its run, which therefore must not move.
  bool has_iterations = false;
  for (const int number : attempts_of(run)) {
    Attempt& attempt = attempts.emplace_back(Attempt{select_attempt(run, number)});
    attempt.found = find_iterations(attempt.run, options);
    has_iterations = has_iterations || !attempt.found.result.iterations.empty();
  }
  std::vector<AttemptSummary> summaries;
  for (std::size_t i = 0; i < attempts.size(); ++i) {
    const Attempt* next = i + 1 < attempts.size() ? &attempts[i + 1] : nullptr;
    summaries.push_back(summarise(attempts[i], next, has_iterations));
    summaries.back().is_shown = attempts[i].run.attempt == run.attempt;
  }
  return summaries;
}

}  // namespace dprof::analysis
