// Whether ranks share a GPU, which distorts their kernels' times and so every gain.
//
// Under MPS they run side by side, and otherwise they take turns. A recording that does not say
// which is judged by when kernels end: a switch between processes takes over 100 µs, so in time
// slices no two ranks' kernels ever end together. Side by side their collectives nearly always do,
// unless the host is too busy to serve them.
#pragma once

#include "analysis/graph/graph.h"

namespace dprof::analysis {

enum class GpuSharing : std::uint8_t {
  kNone,
  kSideBySide,  ///< The ranks name one uuid, and compete for its memory and power.
  kTimeSlices,  ///< The ranks name one uuid, and take turns.
  /// All ranks of a host name one index, as CUDA_VISIBLE_DEVICES also makes them do.
  kLikelyTimeSlices,
};

GpuSharing find_gpu_sharing(const Job& job, const Graph& graph);

}  // namespace dprof::analysis
