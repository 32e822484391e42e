#include "analysis/graph/kernel_profile.h"

#include <gtest/gtest.h>

namespace dprof::analysis {
namespace {

/// Each of two ranks calls one operator 8 times, which the first does in two kernels a call.
Graph two_ranks_with_other_kernels(StringId first_operator, StringId second_operator) {
  Graph graph;
  graph.first_node = {0, 1, 2};
  graph.nodes.resize(2);
  graph.nodes[0].iteration = graph.nodes[1].iteration = 0;
  graph.labels = {{}, {0, "split_gemm"}, {0, "split_reduce"}, {0, "gemm"}};
  graph.shapes = {
      {{}, 1, 1, first_operator}, {{}, 2, 2, first_operator}, {{}, 3, 3, second_operator}};
  graph.kernel_times = {{.node = 0, .shape = 0, .count = 8, .ns = 11e6},
                        {.node = 0, .shape = 1, .count = 8, .ns = 1e6},
                        {.node = 1, .shape = 2, .count = 8, .ns = 10e6}};
  return graph;
}

bool same_operators_are_slower(const Graph& graph) {
  return same_work_is_slower(operator_profile(graph, 0, 0), operator_profile(graph, 1, 0));
}

TEST(OperatorProfile, OtherKernelsForTheSameShapesAreTheSameWork) {
  const Graph graph = two_ranks_with_other_kernels(StringId{1}, StringId{1});
  EXPECT_FALSE(same_work_is_slower(kernel_profile(graph, 0, 0), kernel_profile(graph, 1, 0)));
  EXPECT_TRUE(same_operators_are_slower(graph));
}

TEST(OperatorProfile, OtherOrUnknownShapesAreNot) {
  EXPECT_FALSE(same_operators_are_slower(two_ranks_with_other_kernels(StringId{1}, StringId{2})));
  EXPECT_FALSE(same_operators_are_slower(two_ranks_with_other_kernels({}, {})));
}

}  // namespace
}  // namespace dprof::analysis
