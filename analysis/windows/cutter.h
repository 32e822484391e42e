// Decides where each window begins and ends, from where the one before it ended.
//
//        margin  |------------- core -------------|  margin
//    ....[ counted ][ 41 ][ 42 ] ... [ 97 ][ 98 ][ 99 ]....
//
// A window reads its core and both margins. It counts the busy time and the calls in its core, and
// the iterations that have ended by the end of its core: 41 to 98. The next window reads from 98.
#pragma once

#include <vector>

#include "analysis/model/job.h"
#include "analysis/reduce/rank_reader.h"
#include "analysis/windows/event_index.h"
#include "analysis/windows/scope.h"

namespace dprof::analysis {

struct WindowPlan {
  AlignedInterval core = AlignedInterval::everything();
  AlignedTime read_until = AlignedTime::max();
  int first_iteration = 0;
  std::vector<RankSlice> slices;  ///< For each rank.
};

class Cutter {
 public:
  /// A `window_events` of 0 picks a size that suits the number of ranks, and their iterations if
  /// `surveys` is not empty.
  Cutter(const Run& run, const clocksync::ClockModel& clocks,
         const std::vector<RankSurvey>& surveys, std::size_t window_events, const Scope& scope);

  bool is_one_window() const { return next().core == AlignedInterval::everything(); }
  bool is_done() const { return core_start_ >= until_; }
  /// Where the scope ends, once its limit on work is applied.
  AlignedTime until() const { return until_; }
  /// Where the window after the last one that was passed begins.
  ResumePoint resume_point() const;
  /// In the cores that were passed.
  double events_passed() const { return events_before(core_start_) - events_at_start_; }
  WindowPlan next() const;

  /// Whether something that crosses the end of the core was not seen to settle within the margin.
  /// If so, `next` now gives a wider one.
  bool widens(const WindowPlan& plan, const std::vector<ReducedRank>& ranks);
  /// Moves on past the window that `job` is of.
  void advance(const Job& job, const std::vector<RankSurvey>& surveys);
  /// For a clock that has only now been aligned.
  void set_clock(const std::string& name, const clocksync::ClockFit& fit) {
    clocks_.set(name, fit);
  }

 private:
  void resume(const Run& run, const ResumePoint& point);
  WindowPlan plan(AlignedInterval core, AlignedInterval read, AlignedInterval reach) const;
  AlignedTime time_after(double events) const { return index_.time_after(events, clocks_); }
  double events_before(AlignedTime time) const { return index_.events_before(time, clocks_); }
  AlignedTime aligned(RankIndex rank, LocalTime time) const {
    return clocks_[rank_clocks_[rank]].to_aligned(time);
  }

  EventIndex index_;
  clocksync::ClockModel clocks_;  ///< With a guess for each that is unaligned.
  std::vector<Rank> ranks_;
  std::vector<std::string> rank_clocks_;
  double core_events_;
  double margin_events_;
  double events_at_start_ = 0;
  AlignedTime until_ = AlignedTime::max();

  AlignedTime core_start_ = AlignedTime::min();
  AlignedTime read_start_ = AlignedTime::min();
  AlignedTime least_read_end_ = AlignedTime::min();
  AlignedTime last_counted_start_ = AlignedTime::max();
  int first_iteration_ = 0;
  std::vector<RankSlice> resumed_;  ///< What each rank's next slice takes from the earlier ones.
};

}  // namespace dprof::analysis
