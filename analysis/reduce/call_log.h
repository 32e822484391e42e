// Collects a rank's spans and calls, and ties each operation to the kernel that ran it or to
// the completion that ended it.
#pragma once

#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "analysis/model/rank_summary.h"
#include "analysis/reduce/gpu_log.h"
#include "trace/run.h"

namespace dprof::analysis {

class CallLog {
 public:
  /// Fills the summary's lanes, spans, signatures and calls.
  explicit CallLog(RankSummary& summary) : summary_(summary) {}

  void begin_process(const Process& process);
  SpanIndex add(const Kernel& kernel, const StringTable& strings);
  /// kNoIndex for NCCL's, whose span is a kernel.
  SpanIndex add(const Operation& operation, const StringTable& strings);
  /// Gives a call that runs in copies its span, from `ready` on, or extends that.
  SpanIndex add_copy(std::uint32_t call, const MemoryOp& copy, LocalTime ready);
  void add(const Completion& completion);
  void end_process(LaunchTimes& launches);
  /// Call after the last process.
  void order_calls();
  /// Call once the summary has its rows.
  void assign_rows();

 private:
  /// What an NCCL operation and its kernel have in common, and the index of one of them.
  struct Link {
    Correlation correlation;
    std::uint64_t graph_node;
    std::uint32_t index;
    Function named_function;  ///< Of a kernel.

    auto key() const { return std::tie(correlation, graph_node); }
  };

  std::uint32_t intern(const Signature& signature);
  std::uint32_t intern_split(StringId split, const StringTable& strings);
  std::uint32_t lane_for(DeviceIndex device, std::uint64_t id);
  std::int32_t position_in(CommunicatorId communicator, DeviceIndex device) const;
  void tie_to_kernel(Call& call, SpanIndex kernel);

  RankSummary& summary_;
  std::map<Signature, std::uint32_t> signatures_;
  std::unordered_map<StringId, std::uint32_t> splits_;
  std::map<std::pair<DeviceIndex, std::uint64_t>, std::uint32_t> lanes_;
  std::vector<DeviceIndex> lane_devices_;
  std::unordered_map<StringId, Function> kernel_functions_;

  // Of the current process.
  std::map<CommunicatorId, std::map<DeviceIndex, std::int32_t>> positions_;
  std::vector<Link> kernels_;
  std::vector<Link> enqueued_;
  std::unordered_map<std::uint64_t, std::uint32_t> in_flight_;  ///< A host's calls, by id.
};

}  // namespace dprof::analysis
