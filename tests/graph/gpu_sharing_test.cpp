#include "analysis/blame/gpu_sharing.h"

#include <gtest/gtest.h>

namespace dprof::analysis {
namespace {

/// Of two ranks, whose kernels end 5 ms apart.
GpuSharing sharing_of(const Device& first, const Device& second) {
  Job job;
  Graph graph;
  graph.first_node.push_back(0);
  for (const Device& device : {first, second}) {
    const Nanos offset_ns = std::ssize(job.ranks) * 5 * kMillisecond;
    job.ranks.emplace_back().rows.push_back({.device = 0, .hardware = device});
    graph.lanes.push_back({{.device = 0}});
    for (Nanos step = 0; step < 30; ++step) {
      Node& kernel = graph.nodes.emplace_back();
      kernel.end_ns = offset_ns + step * 10 * kMillisecond;
      kernel.kind = NodeKind::kCompute;
    }
    graph.first_node.push_back(static_cast<NodeId>(graph.nodes.size()));
  }
  return find_gpu_sharing(job, graph);
}

TEST(GpuSharing, KernelsThatNeverEndTogetherMeanTimeSlices) {
  EXPECT_EQ(sharing_of({.uuid = {1}}, {.uuid = {1}}), GpuSharing::kTimeSlices);
  EXPECT_EQ(sharing_of({}, {}), GpuSharing::kLikelyTimeSlices);
  EXPECT_EQ(sharing_of({.uuid = {1}}, {.uuid = {2}}), GpuSharing::kNone);
}

TEST(GpuSharing, UnderMpsTheyOnlyMeanABusyHost) {
  const Device device{.uuid = {1}, .is_under_mps = true};
  EXPECT_EQ(sharing_of(device, device), GpuSharing::kSideBySide);
}

}  // namespace
}  // namespace dprof::analysis
