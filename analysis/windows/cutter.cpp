#include "analysis/windows/cutter.h"

#include <algorithm>
#include <cmath>

namespace dprof::analysis {
namespace {

/// The chunks at a window's edges are decoded twice, so a rank's share must be many chunks.
constexpr std::size_t kEventsPerRank = 26'000;
/// Tiny steps take 200 bytes an event, and two windows are under way at a time.
constexpr std::size_t kFewestEvents = 131'072;
/// A run this short takes little memory even in one piece, unless its steps are so tiny that it is
/// more work than this.
constexpr double kShortRunEvents = 1'000'000;
constexpr double kShortRunWork = 3'000'000;
/// Until a survey has shown how large the steps are: those of 4 events.
constexpr double kMostWorkPerEvent = 1 + kWorkOfIteration / 4;
/// A replay starts from the recording at each window's edge, which misjudges a gain by a part of
/// one iteration's. So a core holds this many, unless their events would take close to 1 GiB.
constexpr std::size_t kIterationsPerCore = 32;
constexpr std::size_t kMostEventsForIterations = 26'000'000;
/// For each rank, about the 1,024 launches by which a host can run ahead of its GPU.
constexpr double kMarginShare = 1.0 / 32;
/// In cores, each way.
constexpr double kReachInCores = 2;

}  // namespace

Cutter::Cutter(const Run& run, const clocksync::ClockModel& clocks,
               const std::vector<RankSurvey>& surveys, std::size_t window_events,
               const Scope& scope)
    : index_(run), clocks_(clocks) {
  // The ranks of a job start together, which is near enough to cut by.
  std::optional<LocalTime> first_start;
  for (const std::vector<const Process*>& processes : processes_by_rank(run)) {
    const Process& main = main_process(processes);
    const LocalTime start = main.extent().value_or(LocalInterval{}).start;
    first_start = first_start.value_or(start);
    if (clocks_[main.clock].method() == clocksync::Method::kNone) {
      clocks_.set(main.clock,
                  {clocksync::Method::kCollectives, {{start, start - *first_start}}, std::nullopt});
    }
    ranks_.push_back(main.rank.value_or(Rank{}));
    rank_clocks_.push_back(main.clock);
  }
  resumed_.resize(rank_clocks_.size());
  std::size_t iteration_events = 0;
  std::size_t block_events = 0;
  for (const RankSurvey& survey : surveys) {
    iteration_events += survey.events_per_iteration;
    block_events += survey.events_per_block;
  }
  const std::size_t usual =
      std::max({kFewestEvents, kEventsPerRank * resumed_.size(), 2 * block_events,
                std::min(kIterationsPerCore * iteration_events, kMostEventsForIterations)});
  core_events_ = static_cast<double>(window_events != 0 ? window_events : usual);
  const double work_per_event = iteration_events == 0
                                    ? 1
                                    : 1 + kWorkOfIteration * static_cast<double>(ranks_.size()) /
                                              static_cast<double>(iteration_events);
  const double work = index_.total() * (surveys.empty() ? kMostWorkPerEvent : work_per_event);
  if (window_events == 0 && index_.total() < kShortRunEvents && work < kShortRunWork) {
    core_events_ = kShortRunEvents;
  }
  // A call's peers can be anywhere in its iteration.
  margin_events_ = std::clamp(static_cast<double>(iteration_events), kMarginShare * core_events_,
                              core_events_ / 4);

  resume(run, scope.from);
  // Until another iteration is counted, the last one must be read again.
  if (first_iteration_ > 0 || scope.awaits_all_ranks) {
    last_counted_start_ = read_start_;
  }
  until_ = std::min(scope.until, time_after(events_at_start_ + scope.most_work / work_per_event));
  until_ = std::max(until_, core_start_ + 1);
}

void Cutter::resume(const Run& run, const ResumePoint& point) {
  const AlignedInterval starts = resumed_at(run, clocks_, point);
  read_start_ = starts.start;
  core_start_ = starts.end;
  events_at_start_ = events_before(core_start_);
  first_iteration_ = point.iteration;
  for (const RankResume& rank : point.ranks) {
    if (const auto found = std::ranges::lower_bound(ranks_, rank.rank);
        found != ranks_.end() && *found == rank.rank) {
      resumed_[found - ranks_.begin()] = {.counted_until = rank.counted_until,
                                          .counted_call = rank.counted_call,
                                          .has_communicated = true};
    }
  }
}

ResumePoint Cutter::resume_point() const {
  const bool is_at_end = core_start_ == AlignedTime::max();
  const AlignedTime past_all = time_after(std::nextafter(index_.total(), 0)) + 1;
  ResumePoint point{first_iteration_};
  for (RankIndex rank = 0; rank < ranks_.size(); ++rank) {
    const LocalInterval starts =
        clocks_[rank_clocks_[rank]].to_local(is_at_end ? AlignedInterval{past_all, past_all}
                                                       : AlignedInterval{read_start_, core_start_});
    point.ranks.push_back({ranks_[rank], starts.start, starts.end, resumed_[rank].counted_until,
                           resumed_[rank].counted_call});
  }
  return point;
}

WindowPlan Cutter::plan(AlignedInterval core, AlignedInterval read, AlignedInterval reach) const {
  WindowPlan plan{core, read.end, first_iteration_, resumed_};
  for (RankIndex rank = 0; rank < resumed_.size(); ++rank) {
    const clocksync::ClockFit& clock = clocks_[rank_clocks_[rank]];
    plan.slices[rank].core = clock.to_local(core);
    plan.slices[rank].read = clock.to_local(read);
    plan.slices[rank].reach = clock.to_local(reach);
  }
  return plan;
}

WindowPlan Cutter::next() const {
  const double done = events_before(core_start_);
  // An iteration may be longer than a core. Taking as much as is read again keeps the work linear.
  const double size = std::max(core_events_, done - events_before(read_start_));
  // The cores that remain are made equal, so that the last is no sliver.
  const double left = events_before(until_) - done;
  const double cores = std::max(1.0, std::round(left / size));
  if (cores == 1 && until_ == AlignedTime::max()) {
    return plan({core_start_, AlignedTime::max()}, {read_start_, AlignedTime::max()},
                AlignedInterval::everything());
  }
  const double end = done + left / cores;
  const AlignedInterval core{
      core_start_, cores == 1 ? until_ : std::clamp(time_after(end), core_start_ + 1, until_)};
  const AlignedTime read_end =
      std::max({time_after(end + margin_events_), least_read_end_, core.end + 1});
  return plan(core, {read_start_, read_end},
              {time_after(end - kReachInCores * size), time_after(end + kReachInCores * size)});
}

bool Cutter::widens(const WindowPlan& plan, const std::vector<ReducedRank>& ranks) {
  if (plan.read_until == AlignedTime::max()) {
    return false;
  }
  Nanos needed_ns = 0;
  for (RankIndex rank = 0; rank < ranks.size(); ++rank) {
    if (const std::optional<LocalInterval>& crossing = ranks[rank].summary.crossing) {
      needed_ns = std::max(needed_ns, aligned(rank, crossing->end) - plan.core.end);
    }
  }
  // A GPU that is busy with the core's launches until the margin ends may have more of them to run.
  if (needed_ns <= (plan.read_until - plan.core.end) / 8 * 7) {
    return false;
  }
  least_read_end_ = plan.core.end + 2 * needed_ns + 8;
  margin_events_ = std::min(2 * margin_events_, core_events_ / 2);
  return true;
}

void Cutter::advance(const Job& job, const std::vector<RankSurvey>& surveys) {
  core_start_ = job.core.end;
  first_iteration_ += job.iteration_count;
  if (core_start_ == AlignedTime::max()) {
    return;
  }
  // What the next part of a running job will read cannot be evicted, and a part can be tiny.
  const double margin =
      is_done() ? std::min(margin_events_, kMarginShare * events_passed()) : margin_events_;
  read_start_ = std::min(core_start_, time_after(events_before(core_start_) - margin));
  last_counted_start_ = job.iteration_count > 0 ? AlignedTime::max() : last_counted_start_;
  bool has_more_markers = false;
  for (RankIndex index = 0; index < job.ranks.size(); ++index) {
    const RankSummary& rank = job.ranks[index];
    RankSlice& resumed = resumed_[index];
    const auto next =
        std::ranges::lower_bound(rank.iterations, first_iteration_, {}, &HostIteration::index);
    if (next != rank.iterations.begin() && job.period_of(next[-1].index) >= 0) {
      const HostIteration& last = next[-1];
      const bool has_cadence = rank.cadence.kind != Cadence::Kind::kNone;
      resumed.counted_until = last.interval.end;
      resumed.counted_call = has_cadence ? last.first_call : LocalTime::min();
      if (last.index + 1 == first_iteration_) {
        const LocalTime start =
            has_cadence ? std::min(last.interval.start, last.first_call) : last.interval.start;
        last_counted_start_ = std::min(last_counted_start_, aligned(index, start - 1));
      }
    }
    if (next != rank.iterations.end()) {
      read_start_ = std::min(read_start_, aligned(index, next->interval.start - 1));
    }
    if (rank.crossing) {
      read_start_ = std::min(read_start_, aligned(index, rank.crossing->start - 1));
    }
    resumed.has_communicated = resumed.has_communicated || !rank.spans.empty();
    has_more_markers = has_more_markers || surveys[index].marked_until > resumed.counted_until;
  }
  // What lies between two iterations belongs to the later one, however long it is.
  if (job.iteration_count > 0 || has_more_markers) {
    read_start_ = std::min(read_start_, last_counted_start_);
  }
}

}  // namespace dprof::analysis
