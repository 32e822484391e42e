#include "aggregator/live/history_keeper.h"

#include <malloc.h>

#include <algorithm>

#include "analysis/analyse.h"
#include "analysis/history/part_log.h"
#include "analysis/iterations/wanted.h"
#include "trace/attempts.h"
#include "trace/errors.h"

namespace dprof::aggregator {
namespace {

using analysis::History;
using analysis::HistoryPart;

/// Some minutes' worth. Earlier ones say nothing more about the events that are left.
constexpr std::size_t kLeadingProbes = 300;
// How much later than a process's newest event an earlier one can still arrive. CUPTI hands over
// the GPU's records a buffer at a time.
constexpr Nanos kLatenessOnHost = 100 * kMillisecond;
constexpr Nanos kLatenessOnGpu = 2 * kSecond;
/// A job with fewer has no history unless it meets its size limit: its report is quick anyway.
constexpr double kEventsInFirstPart = 500'000;
/// With fewer, a part cannot tell a slow step from a usual one.
constexpr int kFewestIterations = 8;
/// For this many events, or as many as those iterations usually have, it waits for the next
/// iteration to end. After that the events count as lying between two.
constexpr double kPatienceInEvents = 500'000;
/// A part that was refused is tried again once it has grown by this factor.
constexpr double kGrowthForRetry = 1.25;
/// So many of the last steps keep their events, so that a report always has some in full.
constexpr Nanos kStepsNeverEvicted = 3;
constexpr int kMostRestarts = 3;

/// Until when the events of all ranks have arrived. The greatest time if no more will.
std::optional<AlignedTime> horizon_of(const Run& run, const clocksync::ClockModel& clocks,
                                      const JobState& state, bool waits_for_absent) {
  AlignedTime horizon = AlignedTime::max();
  for (const Process& process : run.processes) {
    const std::optional<LocalInterval> extent = process.extent();
    if (process.role != ProcessRole::kRank || !process.rank || process.ending || !extent ||
        state.has_ended) {
      continue;
    }
    const clocksync::ClockFit& clock = clocks[process.clock];
    if (std::ranges::binary_search(state.connected, process.id) &&
        clock.method() != clocksync::Method::kNone) {
      const Nanos lateness = process.facts.devices.empty() ? kLatenessOnHost : kLatenessOnGpu;
      horizon = std::min(horizon, clock.to_aligned(extent->end) - lateness);
    } else if (waits_for_absent) {
      return std::nullopt;
    }
  }
  return horizon;
}

/// Of the last part that had any.
const HistoryPart* part_with_iterations(const History& history) {
  const auto part =
      std::find_if(history.parts.rbegin(), history.parts.rend(),
                   [](const HistoryPart& each) { return each.iterations.length() > 0; });
  return part == history.parts.rend() ? nullptr : &*part;
}

/// How many more events it waits for an iteration.
double patience_left(const History& history) {
  const HistoryPart* last = part_with_iterations(history);
  double events = last == nullptr ? 0
                                  : kFewestIterations * last->events /
                                        static_cast<double>(last->iterations.length());
  events = std::max(events, kPatienceInEvents);
  for (auto part = history.parts.rbegin(); part != history.parts.rend() && &*part != last; ++part) {
    events -= part->events;
  }
  return events;
}

double events_in_next_part(const History& history) {
  if (history.parts.empty()) {
    return kEventsInFirstPart;
  }
  const HistoryPart& last = history.parts.back();
  return history.work_of_next_part() * (last.events + 1) / (last.work() + 1);
}

}  // namespace

HistoryKeeper::HistoryKeeper(std::filesystem::path directory, analysis::Options options)
    : directory_(std::move(directory)),
      options_(std::move(options)),
      follower_({directory_}, {.has_segment = std::bind_front(&HistoryKeeper::follows, this),
                               .leading_probes = kLeadingProbes}) {
  options_.most_iteration_bytes = 0;
  std::vector<std::string> warnings;  // A report gives them.
  histories_ = analysis::histories_of(read_histories(directory_, warnings), warnings);
  covered_ = histories_.empty() ? covered_ : histories_.back().covered;
}

bool HistoryKeeper::follows(const std::filesystem::path& segment) const {
  return !is_history_file(segment) && !is_eviction_record(segment) && !covered_.contains(segment);
}

void HistoryKeeper::note_sources(const Run& run) {
  for (const Process& process : run.all_attempts ? run.all_attempts->processes : run.processes) {
    const bool is_of_rank = process.rank && process.role != ProcessRole::kHost;
    sources_[process.id] = {process.clock,
                            is_of_rank ? std::optional(process.attempt) : std::nullopt};
    if (is_of_rank) {
      clocks_[{process.attempt, process.rank.value_or(Rank{})}] = process.clock;
    }
  }
}

const HistoryKeeper::Source* HistoryKeeper::source_of(ProcessId process) const {
  const auto found = sources_.find(process);
  return found == sources_.end() ? nullptr : &found->second;
}

History& HistoryKeeper::history_of(int attempt) {
  const auto found = std::ranges::lower_bound(histories_, attempt, {}, &History::attempt);
  if (found != histories_.end() && found->attempt == attempt) {
    return *found;
  }
  return *histories_.insert(found, {.files = HistoryFiles::in(directory_),
                                    .attempt = attempt,
                                    .iteration_range = options_.iteration_range});
}

bool HistoryKeeper::extend(Need need, const JobState& state) {
  const Run newest = follower_.snapshot();
  note_sources(newest);
  needed_ = needed_from(&History::next);
  const std::vector<int> attempts = attempts_of(newest);
  const auto attempt =
      std::ranges::find_if(attempts, [&](int each) { return !history_of(each).is_complete; });
  if (newest.ranks().empty() || attempt == attempts.end()) {
    return false;
  }
  const Run run = select_attempt(newest, *attempt);
  History& history = history_of(*attempt);
  const bool is_over = *attempt != attempts.back();
  const clocksync::ClockModel clocks = analysis::clocks_of(run);
  const std::optional<AlignedTime> horizon =
      horizon_of(run, clocks, state, need == Need::kWhenDue && !is_over);
  if (!horizon) {
    return false;
  }
  analysis::Scope scope{
      .from = history.next,
      .until = *horizon,
      .most_work = history.work_of_next_part(),
      .awaits_all_ranks = *horizon != AlignedTime::max() && patience_left(history) > 0,
      .earlier = history.survey};
  const analysis::EventIndex index(run);
  // The newest attempt is never complete: a wrapper can still bring a spool, or start another rank.
  if (*horizon == AlignedTime::max() && !is_over) {
    scope.until = index.time_after(index.total() - 1, clocks);
  }
  const double events =
      index.events_before(scope.until, clocks) -
      index.events_before(analysis::resumed_at(run, clocks, history.next).end, clocks);
  const double fewest = need == Need::kWhenDue ? events_in_next_part(history) : 1;
  const bool is_due =
      events >= std::max(fewest, scope.awaits_all_ranks ? kGrowthForRetry * events_at_refusal_ : 0);
  if (!is_due && scope.until != AlignedTime::max()) {
    return false;
  }
  const bool has_added = add_part(run, history, scope, state);
  events_at_refusal_ = has_added ? 0 : events;
  needed_ = needed_from(&History::next);
  malloc_trim(0);
  return has_added;
}

bool HistoryKeeper::add_part(const Run& run, History& history, const analysis::Scope& scope,
                             const JobState& state) {
  analysis::Options options = options_;
  options.diagnose = !state.is_shard;
  analysis::PartLog log(state.is_shard);
  analysis::Analysis found;
  try {
    found = analysis::analyse_part(run, options, scope, log);
  } catch (const UsageError&) {
    options.iteration_range = analysis::kNoIterations;  // What --iteration names has not come yet.
    found = analysis::analyse_part(run, options, scope, log);
  }
  if (scope.awaits_all_ranks && log.until() == scope.until &&
      log.iteration_count() < kFewestIterations && log.events() < patience_left(history)) {
    return false;
  }
  if (!starts_again(history, found.result.iteration_source, log.survey())) {
    log.add_to(history, run, found);
  }
  return true;
}

/// What was taken for iterations was the job's set-up, or none were seen yet. While all events are
/// still there, the history is made anew, so that it numbers them as a report of those would.
bool HistoryKeeper::starts_again(History& history, const std::string& source,
                                 const analysis::EarlierSurvey& survey) {
  if (history.parts.empty() || source.empty() || source == history.iteration_source ||
      !history.evicted_until.empty() || restarts_ == kMostRestarts) {
    return false;
  }
  ++restarts_;
  history = {.files = history.files,
             .attempt = history.attempt,
             .iteration_range = history.iteration_range,
             .iteration_source = source,
             .survey = survey,
             .excerpts_made = history.excerpts_made};
  covered_ = {};
  return true;
}

HistoryKeeper::Needed HistoryKeeper::needed_from(analysis::ResumePoint History::*point) const {
  Needed needed;
  for (const History& history : histories_) {
    const HistoryPart* last = part_with_iterations(history);
    const analysis::ClassTotal steady =
        last != nullptr ? last->judged.steady : analysis::ClassTotal{};
    const Nanos spared_ns =
        kStepsNeverEvicted * steady.ns / std::max<std::int64_t>(steady.iterations, 1);
    for (const analysis::RankResume& rank : (history.*point).ranks) {
      if (const auto clock = clocks_.find({history.attempt, rank.rank}); clock != clocks_.end()) {
        needed[{history.attempt, clock->second}] = history.is_complete ? LocalTime::max()
                                                   : rank.read_from == LocalTime::min()
                                                       ? LocalTime::min()
                                                       : rank.read_from - spared_ns;
      }
    }
  }
  return needed;
}

bool HistoryKeeper::lies_before(const ClosedSegment& segment, const Needed& needed) const {
  return std::ranges::all_of(segment.latest, [&](const auto& entry) {
    const Source* source = source_of(entry.first);
    if (source == nullptr || !source->attempt) {
      return source != nullptr;
    }
    const auto from = needed.find({*source->attempt, source->clock});
    return from != needed.end() && entry.second < from->second;
  });
}

bool HistoryKeeper::covers(const ClosedSegment& segment) const {
  return lies_before(segment, needed_);
}

void HistoryKeeper::note_eviction(const ClosedSegment& segment) {
  for (const auto& [process, latest] : segment.latest) {
    if (const Source* source = source_of(process); source != nullptr && source->attempt) {
      LocalTime& until = history_of(*source->attempt)
                             .evicted_until.try_emplace(source->clock, latest)
                             .first->second;
      until = std::max(until, latest);
    }
  }
}

void HistoryKeeper::save(const std::deque<ClosedSegment>& closed) {
  const Needed needed = needed_from(&History::before_last);
  covered_.events = 0;
  for (const ClosedSegment& segment : closed) {
    if (!covered_.contains(segment.path) && !lies_before(segment, needed)) {
      break;
    }
    covered_.add(segment.path);
    covered_.events += segment.events;
  }
  for (History& history : histories_) {
    if (history.parts.empty() && !saved_.contains(history.attempt)) {
      continue;
    }

    history.covered = covered_;
    if (std::string index = analysis::to_index(history); index != saved_[history.attempt]) {
      history.files.replace_index(index);
      saved_[history.attempt] = std::move(index);
    }
  }
}

}  // namespace dprof::aggregator
