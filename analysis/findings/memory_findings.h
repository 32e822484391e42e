// The findings `out_of_memory` and `memory_growth`. They cost no time, so they need no graph.
#pragma once

#include <string>
#include <vector>

#include "analysis/model/result.h"

namespace dprof::analysis::findings {

/// From the result's memory and its steady step.
std::vector<Finding> memory_findings(const Result& result);

/// "in the backward pass, in `layers.3` (aten::mm)"; "" if none of that is known.
std::string describe_place(const MemoryPlace& place);
/// "train.py:88, in `forward`"; "" without a stack.
std::string describe_line(const MemoryError& error);

}  // namespace dprof::analysis::findings
