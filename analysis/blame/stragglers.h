// Turns suspects into stragglers: keeps those that others waited for and whose fix gains enough,
// and groups those that are late in the same iterations.
#pragma once

#include "analysis/blame/blame.h"

namespace dprof::analysis {

/// Fills in the stragglers and heavy stages of a `blame` that has all else.
void find_stragglers(DelayReplayer& delays, Blame& blame);

}  // namespace dprof::analysis
