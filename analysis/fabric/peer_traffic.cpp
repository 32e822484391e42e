// Who sent how much to whom, from the transfers of NCCL's network proxy.

#include <algorithm>
#include <bit>

#include "analysis/fabric/parts.h"
#include "trace/median.h"
#include "trace/window_reader.h"

namespace dprof::analysis {
namespace {

// A peer is slow if it kept its senders waiting this many times longer than the median peer did,
constexpr Nanos kSlowPeerFactor = 2;
// and for at least this share of the time that their transfers to it took.
constexpr double kSlowPeerShare = 0.25;

using RankAtPosition = std::map<std::pair<CommunicatorId, std::int32_t>, Rank>;

struct PairTotals {
  PeerTraffic traffic;
  Nanos elapsed_ns = 0;  ///< Summed over transfers, which overlap.
  Nanos busy_ns = 0;     ///< Their union.
  LocalTime busy_until = LocalTime::min();
};

RankAtPosition ranks_by_position(const Run& run) {
  RankAtPosition ranks;
  for (const Process& process : run.processes) {
    for (const Communicator& communicator : process.facts.communicators) {
      if (process.rank) {
        ranks[{communicator.id, communicator.position}] = *process.rank;
      }
    }
  }
  return ranks;
}

bool traced_the_network(const Process& process) {
  const StringId source = string_id("nccl_network");
  return std::ranges::any_of(process.facts.sources, [&](const SourceStatus& status) {
    return status.source == source && status.available;
  });
}

void add_transfer(PairTotals& pair, const NetworkTransfer& transfer) {
  PeerTraffic& traffic = pair.traffic;
  ++traffic.transfers;
  if (transfer.bytes >= 0) {
    traffic.bytes = traffic.bytes.value_or(0) + transfer.bytes;
  }
  if (transfer.peer_wait_ns >= 0) {
    traffic.peer_wait_ns = traffic.peer_wait_ns.value_or(0) + transfer.peer_wait_ns;
  }
  pair.elapsed_ns += transfer.end - transfer.start;
  pair.busy_ns += std::max<Nanos>(transfer.end - std::max(transfer.start, pair.busy_until), 0);
  pair.busy_until = std::max(pair.busy_until, transfer.end);
}

std::optional<Rank> find_slow_peer(const std::map<std::pair<Rank, Rank>, PairTotals>& pairs) {
  std::map<Rank, Nanos> waited;
  std::map<Rank, Nanos> elapsed;
  for (const auto& [ranks, pair] : pairs) {
    waited[ranks.second] += pair.traffic.peer_wait_ns.value_or(0);
    elapsed[ranks.second] += pair.elapsed_ns;
  }
  if (waited.size() < 2) {
    return std::nullopt;
  }
  const auto [slowest, longest_ns] =
      *std::ranges::max_element(waited, {}, [](const auto& entry) { return entry.second; });
  std::vector<Nanos> others;
  for (const auto& [rank, wait_ns] : waited) {
    if (rank != slowest) {
      others.push_back(wait_ns);
    }
  }
  const bool stands_out = longest_ns > kSlowPeerFactor * median(others).value_or(0) &&
                          longest_ns >= kSlowPeerShare * elapsed[slowest];
  return stands_out ? std::optional(slowest) : std::nullopt;
}

}  // namespace

void summarise_peer_traffic(const Run& run, const clocksync::ClockModel& clocks,
                            AlignedInterval within, FabricSummary& summary) {
  if (std::ranges::none_of(run.processes, traced_the_network)) {
    return;
  }
  const RankAtPosition ranks = ranks_by_position(run);
  std::map<std::pair<Rank, Rank>, PairTotals> pairs;
  std::map<std::int64_t, std::int64_t> sizes;
  for (const Process& process : run.processes) {
    if (!process.rank || !traced_the_network(process)) {
      continue;
    }
    const bool whole = within == AlignedInterval::everything();
    WindowReader reader(
        process, {Table::kNetworkTransfers},
        whole ? LocalInterval::everything() : clocks[process.clock].to_local(within));
    while (const Batch* window = reader.next()) {
      for (const NetworkTransfer& transfer : window->network_transfers) {
        const auto receiver = ranks.find({transfer.communicator, transfer.peer});
        if (transfer.is_send && receiver != ranks.end()) {
          add_transfer(pairs[{*process.rank, receiver->second}], transfer);
        }
        if (transfer.is_send && transfer.bytes > 0) {
          ++sizes[static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(transfer.bytes))];
        }
      }
    }
  }
  for (const auto& [ends, pair] : pairs) {
    PeerTraffic& traffic = summary.traffic.emplace_back(pair.traffic);
    std::tie(traffic.sender, traffic.receiver) = ends;
    if (traffic.bytes && pair.busy_ns > 0) {
      traffic.bandwidth_gbps = static_cast<double>(*traffic.bytes) / pair.busy_ns;
    }
  }
  for (const auto& [up_to_bytes, transfers] : sizes) {
    summary.transfer_sizes.push_back({up_to_bytes, transfers});
  }
  summary.slow_peer = find_slow_peer(pairs);
}

}  // namespace dprof::analysis
