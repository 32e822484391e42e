// The records of NCCL's profiler plugin, and of the CUDA graphs that replay its operations. Each
// begins with its time, by which the wrapper orders those of different threads.
//
// A *call* is one collective, send or receive. A *group* is the calls that NCCL launches together,
// a *plan* is those of them that share a kernel, and a *context* is one GPU's end of a
// communicator.
#pragma once

#include "collector/ring/layout.h"

namespace dprof::ring {

enum class NcclFunction : std::uint8_t {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kBroadcast,
  kReduce,
  kAllToAll,
  kGather,
  kScatter,
  kSend,
  kRecv,
  kOther,
};

/// As NCCL spells them.
constexpr std::array<const char*, 11> kNcclFunctionNames = {
    "AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce", "AlltoAll",
    "Gather",    "Scatter",   "Send",          "Recv",      ""};

using NcclWord = std::array<char, 16>;

/// Tail: its name.
struct CommunicatorRecord {
  static constexpr std::uint16_t kType = record_type(Family::kNccl, 0);
  std::int64_t time;
  std::uint64_t context;
  std::uint64_t id;  ///< NCCL's hash, which may repeat.
  std::int32_t size;
  std::int32_t position;
  std::int32_t device;
};

/// The application made a call. Before ABI 5, this is written when NCCL plans it.
struct NcclCallRecord {
  static constexpr std::uint16_t kType = record_type(Family::kNccl, 1);
  std::int64_t time;
  std::uint64_t context;
  std::uint64_t group;
  std::uint64_t call;
  std::int64_t sequence;  ///< -1 for a send or receive, whose peer is not known yet.
  std::int64_t ordinal;
  std::uint64_t count;
  NcclWord datatype;
  std::int32_t root;
  NcclFunction function;
  bool captured;
};

/// One of a group's kernels was launched, or captured as a graph's node.
struct NcclLaunchRecord {
  static constexpr std::uint16_t kType = record_type(Family::kNccl, 2);
  std::int64_t time;
  std::uint64_t context;  ///< 0 if NCCL did not announce the launch.
  std::uint64_t group;
  std::uint64_t graph_node;
  std::uint32_t correlation;
  bool ends_group;  ///< Set only on an unannounced launch, when no other follows it.
};

/// NCCL put a call into a plan. A context's plans come in the order of their launches, though
/// either may come first. A captured call's plan may come again with every replay.
struct NcclPlannedRecord {
  static constexpr std::uint16_t kType = record_type(Family::kNccl, 3);
  std::int64_t time;
  std::uint64_t call;
  std::uint64_t plan;
  std::int64_t sequence;  ///< Of an eager send or receive; otherwise -1.
  NcclWord algorithm;
  NcclWord protocol;
  std::int32_t peer;
};

/// A plan of captured calls is complete. `call` is its last.
struct NcclPlanEndRecord {
  static constexpr std::uint16_t kType = record_type(Family::kNccl, 4);
  std::int64_t time;
  std::uint64_t call;
};

enum class GraphStep : std::uint32_t {
  kNodeVoid,       ///< `subject`, a node, is new if `value` is 1, or else destroyed.
  kNodeCloned,     ///< `subject` is a copy of the node `value`.
  kInstantiating,  ///< This thread's next clones form an executable graph…
  kInstantiated,   ///< …which is `subject`.
  kLaunched,       ///< `subject` was launched for the `value`-th time.
  kUpdated,
  kDestroyed,
};

struct GraphRecord {
  static constexpr std::uint16_t kType = record_type(Family::kNccl, 5);
  std::int64_t time;
  std::uint64_t subject;
  std::uint64_t value;
  std::uint32_t correlation;
  GraphStep step;
};

struct ProxyOpRecord {
  static constexpr std::uint16_t kType = record_type(Family::kNccl, 6);
  std::int64_t time;
  std::uint64_t context;
  std::uint64_t handle;
  std::uint64_t call;  ///< 0 if it was captured, since every replay would name the same.
  std::int32_t peer;
  std::int32_t channel;
  std::int32_t steps;
  bool is_send;
  bool row_per_step;
};

enum class ProxyPhase : std::uint32_t { kStepBegun, kGpuWait, kPeerWait, kWire, kProgress, kEnded };

/// A proxy operation or one of its steps entered a phase.
struct ProxyPhaseRecord {
  static constexpr std::uint16_t kType = record_type(Family::kNccl, 7);
  std::int64_t time;
  std::uint64_t handle;
  std::int64_t value;  ///< With kStepBegun, the operation's handle. Otherwise bytes, or -1.
  ProxyPhase phase;
};

}  // namespace dprof::ring
