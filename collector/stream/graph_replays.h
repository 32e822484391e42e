// Turns each launch of a CUDA graph into the NCCL operations that it replays. A captured kernel is
// followed by its node's id through clones and instantiation.
#pragma once

#include <memory>
#include <unordered_map>

#include "collector/stream/nccl_group.h"

namespace dprof::collector {

class GraphReplays {
 public:
  /// The group's newest launch was captured.
  void capture(const std::shared_ptr<NcclGroup>& group);
  /// Records must come in time order.
  void follow(const ring::GraphRecord& record, ThreadId thread, Batch& batch);
  /// Writes the replays whose operations are known, and those from before `overdue` regardless.
  void write(LocalTime overdue, Batch& batch);

 private:
  struct Node {
    std::shared_ptr<NcclGroup> group;
    std::size_t launch = 0;
    std::uint64_t id = 0;
  };

  struct Executable {
    std::vector<Node> nodes;
    std::uint64_t launches = 0;
  };

  /// A plan with network work is first shown when the GPU reaches it, so a replay may have to wait.
  struct Replay {
    Node node;
    LocalTime time;
    ThreadId thread = 0;
    Correlation correlation = 0;
    std::uint32_t number = 0;
  };

  void clone(std::uint64_t copy, std::uint64_t original, ThreadId thread);
  void launch(const ring::GraphRecord& record, ThreadId thread);
  void write(const Replay& replay, Batch& batch);

  std::unordered_map<std::uint64_t, Node> nodes_;
  std::unordered_map<ThreadId, std::vector<Node>> instantiating_;
  std::unordered_map<std::uint64_t, Executable> executables_;
  std::vector<Replay> replays_;
  std::uint64_t operations_ = 0;
};

}  // namespace dprof::collector
