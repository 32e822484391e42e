// Counts the microbatches of a pipeline's step by what its first stage sends.
#pragma once

#include <optional>

#include "analysis/match/roles.h"

namespace dprof::analysis {

/// Null without stages or iterations, or if the trace does not tell sends from receives.
std::optional<int> count_microbatches(const Job& job, const Roles& roles);

/// The most that filling and draining a pipeline can cost a step: its bubble, and the transfers of
/// the first and last microbatch, which no other's compute can hide. They are one microbatch's
/// share of those that are exposed.
inline double fill_and_drain_ns(double bubble_ns, double exposed_transfer_ns, int microbatches) {
  return bubble_ns + exposed_transfer_ns / microbatches;
}

/// A pipeline fills and drains in the time of a fixed number of microbatches, so twice as many, of
/// half the size, halve that time. That is an upper bound: smaller ones compute no faster.
inline double share_of_bubble_removed(int microbatches, int new_microbatches) {
  return 1 - static_cast<double>(microbatches) / new_microbatches;
}

}  // namespace dprof::analysis
