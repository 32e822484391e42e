// Where in its program each rank of a stopped job was last, with ranks that are alike together.
#pragma once

#include "analysis/host/places.h"
#include "analysis/model/finding.h"
#include "trace/run.h"

namespace dprof::analysis {

/// Null for a process that is no rank's own, or has no stacks.
std::optional<Place> last_place(const Process& process);

/// Gives a hang the line of the first rank that it names, and every rank's stack as evidence.
void add_stacks(const Run& run, Finding& hang);

}  // namespace dprof::analysis
