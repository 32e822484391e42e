#include "analysis/windows/scope.h"

#include <algorithm>

#include "analysis/match/match.h"
#include "analysis/reduce/rank_reader.h"
#include "analysis/windows/event_index.h"

namespace dprof::analysis {
namespace {

/// Room for the last window's margin, which can grow to half of its core.
constexpr double kReadPerCounted = 1.5;

void keep_blocks_touching(AlignedInterval interval, const clocksync::ClockModel& clocks, Run& run) {
  for (Process& process : run.processes) {
    const clocksync::ClockFit& clock = clocks[process.clock];
    if (clock.method() == clocksync::Method::kNone) {
      continue;
    }
    const LocalInterval own = clock.to_local(interval);
    std::erase_if(process.blocks, [&](const auto& block) {
      return block->last() < own.start || block->first() > own.end;
    });
  }
}

bool has_cadence(const RankSurvey& survey) {
  return survey.cadence && survey.cadence->kind != Cadence::Kind::kNone;
}

/// What was taken for steps may have been the job's set-up. So it gives way to whatever repeats
/// now, unless it was meant to mark steps.
bool gives_way(const RankSurvey& earlier, const RankSurvey& survey) {
  if (earlier.marker) {
    return earlier.marker == survey.marker ||
           (!earlier.marker->is_named_like_step() && (survey.marker || has_cadence(survey)));
  }
  if (!has_cadence(earlier) || survey.marker) {
    return !has_cadence(earlier) || survey.marker->is_named_like_step();
  }
  return has_cadence(survey) && (earlier.cadence->kind != survey.cadence->kind ||
                                 earlier.cadence->period != survey.cadence->period);
}

}  // namespace

AlignedInterval resumed_at(const Run& run, const clocksync::ClockModel& clocks,
                           const ResumePoint& point) {
  AlignedInterval starts{AlignedTime::max(), AlignedTime::min()};
  for (const RankResume& rank : point.ranks) {
    const std::vector<const Process*> processes = run.processes_of(rank.rank);
    if (processes.empty() || rank.read_from == LocalTime::max()) {
      continue;
    }
    const clocksync::ClockFit& clock = clocks[main_process(processes).clock];
    const auto aligned = [&](LocalTime time) {
      return time == LocalTime::min() ? AlignedTime::min() : clock.to_aligned(time);
    };
    if (clock.method() != clocksync::Method::kNone) {
      starts = hull(starts, {aligned(rank.read_from), aligned(rank.core_from)});
    }
  }
  return {std::min(starts.start, starts.end), starts.end};
}

clocksync::ClockModel clocks_of(const Run& run) {
  return align_by_probes(run, main_process(processes_by_rank(run).front()));
}

Run events_within(const Run& run, const Scope& scope) {
  const clocksync::ClockModel clocks = clocks_of(run);
  const AlignedInterval starts = resumed_at(run, clocks, scope.from);
  Run part = run;
  part.histories.clear();
  keep_blocks_touching({starts.start, AlignedTime::max()}, clocks, part);

  const EventIndex index(part);
  const double done = index.events_before(starts.end, clocks);
  const double counted = std::min(scope.most_work, index.events_before(scope.until, clocks) - done);
  // The margin holds whole iterations, and the first was read in the same way.
  const double read = 2 * done + kReadPerCounted * counted;
  keep_blocks_touching({AlignedTime::min(), index.time_after(std::max(read, 1.0), clocks)}, clocks,
                       part);
  return part;
}

void keep_to(const RankSurvey& earlier, RankSurvey& survey) {
  survey.devices.insert(earlier.devices.begin(), earlier.devices.end());
  survey.uses_nccl = survey.uses_nccl || earlier.uses_nccl;
  survey.uses_mpi = survey.uses_mpi || earlier.uses_mpi;
  if (gives_way(earlier, survey)) {
    return;
  }
  survey.marked_until = LocalTime::min();
  survey.marker = earlier.marker;
  survey.cadence = earlier.cadence.value_or(Cadence{});
  survey.repeats = earlier.repeats;
  survey.events_per_iteration = earlier.events_per_iteration;
}

}  // namespace dprof::analysis
