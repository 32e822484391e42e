// Tells warm-up, steady and slow iterations apart, by their lengths alone.
//
// There is one limit: the longest that is ordinary for the job. The iterations over it with which a
// run begins are its warm-up, and any later one over it is slow. With steps of 6,400, 410, 136,
// 135, 900 and 136 ms, the first two are warm-up and the fifth is slow.
//
// Iteration 0 is also warm-up if it is unusually short. It starts with its first GPU work, so it
// can lack the loading that every other one has.
#pragma once

#include <limits>
#include <vector>

#include "analysis/model/result.h"
#include "analysis/model/robust.h"

namespace dprof::analysis {

/// Rounds a length up by under 1%. Limits are rounded so too. Sums that are kept by rounded length
/// can therefore be split by class later, when the limit is known. Iteration 0 must be kept apart.
Nanos rounded_length(Nanos ns);

struct IterationClasses {
  Nanos longest_steady_ns = std::numeric_limits<Nanos>::max();
  int first_settled = 0;  ///< The first iteration after warm-up.

  /// Of an iteration that is not partial.
  IterationClass of(int index, Nanos length_ns) const;
  IterationClass of(const Iteration& iteration) const;
};

/// The length of each iteration so far. If they begin after iteration 0, none is warm-up.
class IterationLengths {
 public:
  void add(const Iteration& iteration);
  void add(Nanos length_ns) { lengths_.push_back(length_ns); }

  IterationClasses classes() const { return classes_from(0); }
  /// A quick estimate for the `newest` ones, from them and some that came before.
  IterationClasses recent_classes(std::size_t newest) const;

 private:
  IterationClasses classes_from(std::size_t first) const;
  /// Without the partial ones.
  Series lengths_from(std::size_t first) const;
  /// The place of the first from `first` on that is no longer than `limit_ns`, or the count.
  std::size_t first_within(Nanos limit_ns, std::size_t first) const;
  bool begins_short() const;

  std::vector<Nanos> lengths_;  ///< kUnknown for a partial iteration.
  bool begins_run_ = true;
};

}  // namespace dprof::analysis
