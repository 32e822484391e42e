#include "collector/inject/cupti/graphs.h"

#include <mutex>
#include <unordered_map>

#include "collector/inject/launches.h"
#include "collector/inject/session.h"

namespace dprof::inject::cupti {
namespace {

using ring::GraphStep;

/// Launches are counted here, so that replays keep their numbers across drops and windows.
class LaunchCounts {
 public:
  /// Never destroyed: graphs are launched and destroyed during exit too.
  static LaunchCounts& instance() {
    alignas(LaunchCounts) static std::array<char, sizeof(LaunchCounts)> storage;
    static auto* counts = new (storage.data()) LaunchCounts;
    return *counts;
  }

  /// 0 if there was no memory to count in.
  std::uint64_t add(CUgraphExec graph) noexcept {
    try {
      const std::lock_guard lock(mutex_);
      return ++counts_[graph];
    } catch (const std::exception&) {
      return 0;
    }
  }

  void forget(CUgraphExec graph) {
    const std::lock_guard lock(mutex_);
    counts_.erase(graph);
  }

 private:
  std::mutex mutex_;
  std::unordered_map<CUgraphExec, std::uint64_t> counts_;
};

std::uint64_t id_of(CUgraphNode node) {
  std::uint64_t id = 0;
  return node != nullptr && library.graph_node_id(node, &id) == CUPTI_SUCCESS ? id : 0;
}

void emit_graph_step(GraphStep step, std::uint64_t subject, std::uint64_t value = 0) {
  emit(ring::GraphRecord{ring::now_ns(), subject, value, 0, step}, ring::Weight::kFact);
}

}  // namespace

void on_graph_node(CUpti_CallbackId id, const CUpti_GraphData& graph) {
  const std::uint64_t node = id_of(graph.node);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) {
    emit_graph_step(GraphStep::kNodeCloned, node, id_of(graph.originalNode));
    return;
  }
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) {
    last_launch.graph_node = node;
  }
  emit_graph_step(GraphStep::kNodeVoid, node, id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED ? 1 : 0);
}

void on_graph_step(GraphStep step, CUgraphExec graph) {
  if (step == GraphStep::kInstantiated || step == GraphStep::kDestroyed) {
    LaunchCounts::instance().forget(graph);
  }
  emit_graph_step(step, reinterpret_cast<std::uintptr_t>(graph));
}

void on_graph_launch(CUgraphExec graph, std::uint32_t correlation, std::int64_t time) {
  graphs_were_launched.store(true, std::memory_order_relaxed);
  const std::uint64_t count = LaunchCounts::instance().add(graph);
  if (level() != ring::Level::kOff) {
    emit(ring::GraphRecord{time, reinterpret_cast<std::uintptr_t>(graph), count,
                           launches_are_seen.load() ? correlation : 0, GraphStep::kLaunched});
  }
}

}  // namespace dprof::inject::cupti
