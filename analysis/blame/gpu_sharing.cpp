#include "analysis/blame/gpu_sharing.h"

#include <algorithm>
#include <map>
#include <set>

namespace dprof::analysis {
namespace {

/// Half of the shortest switch between two processes' kernels that was seen on an H200.
constexpr Nanos kTogetherNs = 50 * kMicrosecond;
/// Side by side, one hand-over in 50 or more is that close.
constexpr std::size_t kTogetherOneIn = 500;
/// With fewer, kernels that run side by side can all end apart by chance.
constexpr std::size_t kFewestHandOvers = 20;

/// `users` are the rows that name one GPU.
bool take_turns(const Graph& graph, const std::map<RankIndex, DeviceIndex>& users) {
  std::vector<std::pair<Nanos, RankIndex>> ends;
  for (const auto& [rank, device] : users) {
    for (const Node& node : graph.nodes_of(rank)) {
      const bool is_kernel = node.kind == NodeKind::kCompute || node.kind == NodeKind::kTransfer;
      if (is_kernel && graph.lanes[rank][node.lane].device == device) {
        ends.emplace_back(node.end_ns, rank);
      }
    }
  }
  std::ranges::sort(ends);
  std::size_t hand_overs = 0;
  std::size_t together = 0;
  for (std::size_t i = 1; i < ends.size(); ++i) {
    if (ends[i].second != ends[i - 1].second) {
      hand_overs += 1;
      together += ends[i].first - ends[i - 1].first < kTogetherNs ? 1 : 0;
    }
  }
  return hand_overs >= kFewestHandOvers && together * kTogetherOneIn < hand_overs;
}

}  // namespace

GpuSharing find_gpu_sharing(const Job& job, const Graph& graph) {
  std::map<StringId, std::map<RankIndex, DeviceIndex>> by_uuid;
  std::set<StringId> under_mps;
  std::map<std::string, std::map<DeviceIndex, std::map<RankIndex, DeviceIndex>>> unnamed_by_host;
  for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
    for (const RowSummary& row : job.ranks[rank].rows) {
      if (row.device && row.hardware.uuid.value != 0) {
        by_uuid[row.hardware.uuid][rank] = *row.device;
        if (row.hardware.is_under_mps) {
          under_mps.insert(row.hardware.uuid);
        }
      } else if (row.device) {
        unnamed_by_host[job.ranks[rank].host][*row.device][rank] = *row.device;
      }
    }
  }
  std::erase_if(by_uuid, [](const auto& gpu) { return gpu.second.size() == 1; });
  for (const auto& [uuid, users] : by_uuid) {
    if (!under_mps.contains(uuid) && take_turns(graph, users)) {
      return GpuSharing::kTimeSlices;
    }
  }
  for (const auto& [host, by_index] : unnamed_by_host) {
    const auto& users = by_index.begin()->second;
    if (by_index.size() == 1 && users.size() > 1 && take_turns(graph, users)) {
      return GpuSharing::kLikelyTimeSlices;
    }
  }
  return by_uuid.empty() ? GpuSharing::kNone : GpuSharing::kSideBySide;
}

}  // namespace dprof::analysis
