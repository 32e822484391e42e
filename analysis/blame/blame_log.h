// Runs the search for stragglers twice. The first search is in each window as it passes, so that
// other rules can leave the stragglers' time out. The second is over the own times of the whole
// run, and only its result is reported.
#pragma once

#include "analysis/blame/blame.h"

namespace dprof::analysis {

class BlameLog {
 public:
  explicit BlameLog(DelayReplayer& delays) : delays_(delays) {}

  /// The newest window, with the classes of the run's iterations as far as they are known.
  Blame add(const Window& window, const IterationClasses& classes);
  /// At most once.
  Blame finish(const IterationClasses& classes);

  /// Whether the windows' stragglers or steady steps, all told, differ from the run's by enough to
  /// move a finding.
  bool windows_disagree_with(const Blame& run) const;
  /// The run's verdict, as far as it concerns one window.
  Blame restricted(const Blame& run, const Window& window, std::size_t number);

 private:
  DelayReplayer& delays_;
  Blame run_;
  std::vector<DelayReplayer::Amounts> blamed_;  ///< For each window.
  double usual_ns_ = 0;                         ///< The length of what the windows took for usual.
  std::size_t most_detailed_ = 0;               ///< Periods in one window, which gives the roles.
};

}  // namespace dprof::analysis
