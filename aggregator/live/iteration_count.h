// Numbers a running job's iterations when their names carry no number. The live view analyses only
// the last few seconds, and would otherwise start from 0 each time.
#pragma once

#include <optional>
#include <string>

#include "analysis/model/result.h"

namespace dprof::aggregator {

/// Whether the names of the result's iterations tell how far the job is.
bool names_count_steps(const analysis::Result& result);

class IterationCount {
 public:
  /// Whether `stretch` reaches back to the last iteration that was counted.
  bool is_continued_by(const analysis::Result& stretch) const;

  /// Counts those of its iterations that are new. Where it does not continue the count, those that
  /// were missed are estimated from their length. `unseen_ns` is how long the job had run before
  /// the stretch, or 0 if it has the job's first events.
  void add(const analysis::Result& stretch, Nanos unseen_ns);

  /// Takes the count of the run's history, which is exact, unless its own is too and is further.
  void follow(std::int64_t count, AlignedTime counted_until);

  /// Of the iteration that came `steps_back` before the last: "iteration 41", or "about
  /// iteration 41" once some were estimated.
  std::string name(std::size_t steps_back) const;

 private:
  std::int64_t count_ = 0;
  std::optional<AlignedTime> counted_until_;
  bool is_estimate_ = false;
};

}  // namespace dprof::aggregator
