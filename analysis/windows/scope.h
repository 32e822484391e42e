// Which part of a run an analysis covers. A long job is analysed a part at a time while it runs,
// and each part must count on from the one before, just as one window does from another.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "analysis/reduce/survey.h"

namespace dprof::analysis {

/// Its times are on the rank's own clock, so that no later estimate of that clock moves them.
struct RankResume {
  Rank rank;
  LocalTime read_from = LocalTime::max();  ///< It needs no event that ends earlier.
  LocalTime core_from = LocalTime::min();
  LocalTime counted_until = LocalTime::min();  ///< These two as in RankSlice.
  LocalTime counted_call = LocalTime::min();
};

struct ResumePoint {
  int iteration = 0;              ///< The first that is still to be counted.
  std::vector<RankResume> ranks;  ///< Ascending. Empty at the start of the run.
};

/// What the parts so far have settled on. A part that is too short or too odd to tell, such as an
/// evaluation, keeps to it.
struct EarlierSurvey {
  std::map<Rank, RankSurvey> ranks;
  std::optional<Rank> lender;  ///< See `find_lender`.
};

/// Work is counted in events. An iteration takes each rank as long to analyse as this many.
constexpr double kWorkOfIteration = 40;

struct Scope {
  ResumePoint from;
  AlignedTime until = AlignedTime::max();
  double most_work = std::numeric_limits<double>::infinity();  ///< Ends it earlier if need be.
  /// Whether an iteration must wait for a rank that has yet to record it. The job may still run.
  bool awaits_all_ranks = false;
  EarlierSurvey earlier;
};

/// The earliest time from which a rank reads, and the latest at which a rank's core begins.
AlignedInterval resumed_at(const Run& run, const clocksync::ClockModel& clocks,
                           const ResumePoint& point);

/// From probes alone.
clocksync::ClockModel clocks_of(const Run& run);

/// The run without the blocks that lie far outside the scope, and without its histories.
Run events_within(const Run& run, const Scope& scope);

/// Makes a rank's survey of one part agree with that of the parts before.
void keep_to(const RankSurvey& earlier, RankSurvey& survey);

}  // namespace dprof::analysis
