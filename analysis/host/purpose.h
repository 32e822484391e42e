// What a piece of a program is for, as far as its name or its library shows: input, a checkpoint,
// an evaluation or compilation. Each gives one of `model/reason.h`, or "".
#pragma once

#include <string_view>

#include "trace/frames.h"

namespace dprof::analysis {

/// Of a function or a range. A name that speaks of two things, as `train_and_evaluate` does, has
/// none.
std::string_view purpose_of_name(std::string_view name);
std::string_view purpose_of(const Frame& frame);

}  // namespace dprof::analysis
