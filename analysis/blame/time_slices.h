// Whether ranks take turns on one GPU, which distorts their kernels' times and so every gain.
//
// Ranks that share a GPU under MPS run side by side instead. The two are told apart by when kernels
// end: a switch between processes takes over 100 µs, so in time slices no two ranks' kernels ever
// end together, whereas side by side their collectives nearly always do.
#pragma once

#include "analysis/graph/graph.h"

namespace dprof::analysis {

enum class TimeSlices : std::uint8_t {
  kNone,
  kLikely,   ///< All ranks of a host name one index, as CUDA_VISIBLE_DEVICES also makes them do.
  kCertain,  ///< The ranks name one uuid.
};

TimeSlices find_time_slices(const Job& job, const Graph& graph);

/// Whether several ranks name one GPU's uuid. Side by side they compete for its memory and power.
bool ranks_name_one_gpu(const Job& job);

}  // namespace dprof::analysis
