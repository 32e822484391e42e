// Holds a process's recent events, cut down to what the graph needs, until each launch has met its
// GPU work. The GPU runs behind the host, and dependencies can only be read in the host's order.
#pragma once

#include <unordered_map>
#include <vector>

#include "analysis/reduce/label_table.h"
#include "analysis/reduce/reduce_rank.h"

namespace dprof::analysis {

/// A kernel, copy or memset.
struct GpuWork {
  Nanos start = 0;
  Nanos end = 0;
  Nanos issued = 0;  ///< The start of its launch; failing that, the latest that can have been.
  Correlation correlation = 0;
  std::uint32_t label = 0;
  std::uint32_t shape = kNoIndex;  ///< Of a kernel.
  SpanIndex span = kNoIndex;
  std::uint16_t lane = 0;
  bool memory = false;
  bool pageable = false;
  bool small = false;     ///< A copy too small to use the link's bandwidth.
  bool launched = false;  ///< Its launch was recorded.
  Nanos waited_ns = 0;    ///< How long before its first copy a span starts.
};

enum class HostAction : std::uint8_t { kRange, kCudaCall, kMpiCall, kSync, kMpiStart, kMpiFinish };

struct HostEvent {
  Nanos start = 0;
  Nanos end = 0;
  Correlation correlation = 0;
  std::uint64_t subject = 0;  ///< The thread of a range or call, a sync's event, or a span.
  std::uint32_t label = 0;    ///< For a sync, its stream's lane.
  HostAction action = HostAction::kRange;
  CudaCallKind call = CudaCallKind::kOther;
  SyncKind sync = SyncKind::kEventRecord;
};

/// A shorter call cannot have blocked on anything.
constexpr Nanos kBlockingCallNs = 20 * kMicrosecond;

/// Events whose order is settled.
struct OrderedEvents {
  std::vector<HostEvent> host;  ///< By start.
  std::vector<GpuWork> gpu;     ///< By issue.
  bool host_unseen = false;     ///< There is GPU work, and no launch was ever recorded.
};

class ReorderBuffer {
 public:
  ReorderBuffer(LabelTable& labels, RankGraph& graph)
      : labels_(labels), lanes_(graph.lanes), shapes_(graph.shapes) {}

  void add(const ReducedBatch& batch);
  /// Whether it holds so much that the older part is settled.
  bool full() const;
  /// Takes out the older part, or with `all` everything.
  OrderedEvents take(bool all);

 private:
  std::uint16_t lane_of(DeviceIndex device, StreamId stream);
  void add_gpu_work(const ReducedBatch& batch);
  void add_copies(const ReducedBatch& batch);
  void add_ranges(const Batch& events);
  void add_calls(const Batch& events);
  void add_mpi(const ReducedBatch& batch);
  void add_gloo_waits(const ReducedBatch& batch);
  void count_call(ThreadId thread);
  std::size_t calls_of(ThreadId thread) const;
  void drop_side_threads();
  void find_launches();

  LabelTable& labels_;
  std::vector<GraphLane>& lanes_;
  std::vector<KernelShape>& shapes_;
  std::vector<std::uint16_t> own_lanes_;
  std::vector<HostEvent> host_;
  std::vector<GpuWork> gpu_;
  std::vector<std::pair<ThreadId, std::size_t>> calls_by_thread_;
  std::unordered_map<std::uint64_t, SpanIndex> unfinished_;  ///< MPI's, by operation id.
  bool saw_launch_ = false;
};

}  // namespace dprof::analysis
