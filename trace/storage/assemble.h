// The last step of opening any run: from processes' raw facts to a described, ordered run.
#pragma once

#include "trace/run.h"

namespace dprof::storage {

/// Fills each process's fields from its facts, sorts the processes, and adds their quality counts
/// and warnings to the run's.
void assemble(Run& run);

}  // namespace dprof::storage
