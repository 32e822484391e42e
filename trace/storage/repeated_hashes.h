// Tells apart the NCCL communicators of a run that have the same hash.
//
// A process can number its own, but cannot know which others were made without it: under
// NCCL_COMM_ID, ranks 0 and 1 may make one communicator and ranks 2 and 3 the next. Such
// communicators are made one after another. So the processes that claim the same hash, size and
// position are sorted by time, and the k-th belongs to the k-th communicator. The hosts' wall
// clocks need only agree to within the time that making a communicator takes.
#pragma once

#include "trace/run.h"

namespace dprof::storage {

/// Changes the ids in facts and events wherever a process's own differs from its peers'.
void separate_repeated_hashes(Run& run);

}  // namespace dprof::storage
