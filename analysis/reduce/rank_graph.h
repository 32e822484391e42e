// One rank's part of the dependency graph, and the reduction of its events to it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "analysis/reduce/node.h"
#include "analysis/reduce/reduce_rank.h"

namespace dprof::analysis {

/// A stream, or with an unknown device the host of one process, whose threads count as one.
struct GraphLane {
  DeviceIndex device = kUnknown;
  StreamId stream = 0;
};

/// A kernel or call, or a range within the range `parent`. Label 0 is the empty name.
struct Label {
  std::uint32_t parent = 0;
  std::string name;
};

/// The launches of one kernel with one grid and block, for one operator with the same inputs.
struct KernelShape {
  Kernel launch;                ///< The first of them.
  std::uint32_t label = 0;      ///< Its short name.
  std::uint32_t full_name = 0;  ///< Also a label.
  StringId operator_key{};      ///< As in OperatorUse.
};

/// What the kernels of one shape take in one node.
struct KernelTime {
  NodeId node = kNoNode;
  std::uint32_t shape = 0;
  std::uint32_t count = 0;
  float ns = 0;
};

/// Where a CallSpan lies in the graph.
struct SpanNodes {
  NodeId arrival = kNoNode;   ///< Ends as the span starts.
  NodeId transfer = kNoNode;  ///< Ends as the span ends.
};

/// Every node's inputs come before it. Transfers do not yet know their peers.
struct RankGraph {
  std::vector<Node> nodes;
  std::vector<GraphLane> lanes;
  std::vector<Label> labels{Label{}};
  std::vector<SpanNodes> spans;  ///< Parallel to RankSummary::spans.
  std::vector<Cost> costs;
  std::vector<KernelShape> shapes;
  std::vector<KernelTime> kernel_times;
};

class RankReducer : public BatchObserver {
 public:
  RankReducer();
  ~RankReducer() override;

  void begin_process(const Process& process) override;
  void add(const ReducedBatch& batch) override;
  RankGraph finish(const RankSummary& summary);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dprof::analysis
