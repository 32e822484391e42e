// Follows CUDA graphs from capture to launch, at every level, so that the wrapper can tell which
// NCCL operations a launch replays and how often they have run.
#pragma once

#include "collector/inject/cupti/library.h"
#include "collector/ring/nccl_records.h"

namespace dprof::inject::cupti {

/// `id` is that of a resource callback: a node was created, cloned or destroyed.
void on_graph_node(CUpti_CallbackId id, const CUpti_GraphData& graph);
void on_graph_step(ring::GraphStep step, CUgraphExec graph);
void on_graph_launch(CUgraphExec graph, std::uint32_t correlation, std::int64_t time);

}  // namespace dprof::inject::cupti
