// Splits each communication span into waiting and transfer, for both the tables and the graph.
//
// A span waits until its last peer starts, and transfers from then on. Peers that start after it
// has ended do not count. If rank 0 starts at 0 ms, rank 1 at 30 ms, and both end at 35 ms, rank 0
// waits for 30 ms and transfers for 5 ms.
#pragma once

#include "analysis/model/job.h"

namespace dprof::analysis {

/// For each rank and span, the row whose arrival ended its wait; kNoIndex if it did not wait.
using AwaitedRows = std::vector<std::vector<RowIndex>>;

/// Sets each span's `wait_ns`, and counts the operations that contradict the clocks.
AwaitedRows split_waits(Job& job);

}  // namespace dprof::analysis
