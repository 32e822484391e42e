// Where in its program each rank of a stopped job was last, with ranks that are alike together.
#pragma once

#include "analysis/model/finding.h"
#include "trace/run.h"

namespace dprof::analysis {

/// Gives a hang the line of the first rank that it names, and every rank's stack as evidence.
void add_stacks(const Run& run, Finding& hang);

}  // namespace dprof::analysis
