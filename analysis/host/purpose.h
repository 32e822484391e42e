// Guesses what a function or range is for from its name or its library: input, a checkpoint, an
// evaluation or compilation. The answer is a reason from `model/reason.h`, or "".
#pragma once

#include <string_view>

#include "trace/frames.h"

namespace dprof::analysis {

/// Of a function or a range. A name that speaks of two things, as `train_and_evaluate` does, has
/// none.
std::string_view purpose_of_name(std::string_view name);
std::string_view purpose_of(const Frame& frame);

}  // namespace dprof::analysis
