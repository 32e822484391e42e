// Counts the microbatches of a pipeline's step by what its first stage sends.
#pragma once

#include <optional>

#include "analysis/match/roles.h"

namespace dprof::analysis {

/// Null without stages or iterations, or if the trace does not tell sends from receives.
std::optional<int> count_microbatches(const Job& job, const Roles& roles);

/// The most of a step that shrinks with the size of a microbatch:
/// - the bubble;
/// - the transfers of the first and last microbatch, which no other's compute can hide;
/// - a little of the compute. Smaller microbatches usually compute more slowly, but more of each
///   fits the GPU's cache, and halving them has been seen to save 1.5%.
inline double shrinkable_ns(double step_ns, double bubble_ns, double exposed_transfer_ns,
                            int microbatches) {
  constexpr double kCacheShare = 0.04;
  return bubble_ns + exposed_transfer_ns / microbatches + kCacheShare * step_ns;
}

/// A pipeline fills and drains in the time of a fixed number of microbatches, so twice as many, of
/// half the size, halve that time.
inline double share_of_bubble_removed(int microbatches, int new_microbatches) {
  return 1 - static_cast<double>(microbatches) / new_microbatches;
}

}  // namespace dprof::analysis
