// Tells a fault of a pipeline stage's only rank from a stage that simply has more layers.
#pragma once

#include <optional>

#include "analysis/blame/blame.h"

namespace dprof::analysis {

/// `excess` is the persistent one of a stage's only rank, and its peer is in another stage. Gives
/// the delay that is no part of the stage's layers, if that is most of it.
std::optional<Excess> find_stage_fault(const Blame& blame, DelayReplayer& delays, std::size_t stage,
                                       Excess excess);

}  // namespace dprof::analysis
