// The latest analysis of a run that may still be growing.
#pragma once

#include <chrono>
#include <mutex>

#include "report/web/analysed_run.h"
#include "trace/run_directory.h"

namespace dprof::report {

/// Thread-safe.
class FollowedRun {
 public:
  struct State {
    std::shared_ptr<const AnalysedRun> analysed;
    int generation = 0;    ///< Rises with each new analysis.
    bool growing = false;  ///< Its job is writing.
    std::string trouble;   ///< Why the last look at it failed.
  };

  /// Without a follower the run never changes.
  FollowedRun(std::shared_ptr<const AnalysedRun> first, analysis::Options options,
              std::unique_ptr<RunFollower> follower);

  State state() const;
  /// Analyses the run again if it has grown and a look is due. Only an open page calls this, so a
  /// viewer that nobody watches costs nothing.
  void refresh();

 private:
  using Clock = std::chrono::steady_clock;

  analysis::Options options_;
  mutable std::mutex state_mutex_;
  State state_;
  std::mutex refresh_mutex_;  ///< Guards what follows.
  std::unique_ptr<RunFollower> follower_;
  Clock::time_point next_look_;
  Clock::time_point last_growth_;
};

}  // namespace dprof::report
