#include "analysis/blame/excess.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "analysis/blame/outliers.h"
#include "analysis/graph/kernel_profile.h"
#include "analysis/graph/slices.h"

namespace dprof::analysis {
namespace {

/// A period, the calls started in it so far, and for the host its range.
using Slot = std::tuple<std::int32_t, std::int32_t, std::uint32_t>;

/// The rank's nodes on the excess's side, in the periods that have any, in order of slot.
std::vector<std::pair<Slot, NodeId>> nodes_by_slot(const Graph& graph, RankIndex rank,
                                                   const Excess& excess, bool by_call) {
  const NodeId first = graph.first_node[rank];
  const CallPlaces places = count_calls(graph, rank);
  // A first slice can begin after one rank's call and before its peer's, so it counts from its end.
  const bool is_sliced = !graph.are_iterations && graph.periods.size() > 1;
  const std::int32_t lead = is_sliced ? places.in_period.front() : 0;
  std::vector<std::pair<Slot, NodeId>> slots;
  for (NodeId id = first; id < graph.first_node[rank + 1]; ++id) {
    const Node& node = graph.nodes[id];
    if (node.iteration >= 0 && excess.ns[node.iteration] > 0 && side_of(node) == excess.side) {
      const std::int32_t calls = places.before[id - first] - (node.iteration == 0 ? lead : 0);
      slots.emplace_back(
          Slot{node.iteration, by_call ? calls : 0, excess.side == Side::kHost ? node.label : 0},
          id);
    }
  }
  std::ranges::stable_sort(slots);
  return slots;
}

double work_of(const Graph& graph, const std::vector<NodeId>& nodes) {
  return std::accumulate(nodes.begin(), nodes.end(), 0.0,
                         [&](double sum, NodeId id) { return sum + graph.nodes[id].work_ns; });
}

/// The lengths of a slot's longest nodes, descending.
struct LongestPieces {
  std::array<double, 4> ns{};

  void add(double piece_ns) {
    ns.back() = std::max(ns.back(), piece_ns);
    std::ranges::sort(ns, std::greater());
  }
  double distance_to(const LongestPieces& other) const {
    return std::transform_reduce(ns.begin(), ns.end(), other.ns.begin(), 0.0, std::plus(),
                                 [](double a, double b) { return std::abs(a - b); });
  }
};

struct SlotExcess {
  Slot slot;
  double ns = 0;
  std::vector<NodeId> nodes;
  LongestPieces of_peer;  ///< Only for a host.

  std::int32_t iteration() const { return std::get<0>(slot); }
};

/// How one slot differs from the peer's, summed over the iterations.
struct Balance {
  double over_ns = 0;
  double net_ns = 0;
};

/// Slices do not repeat each other, so each slot of theirs stands alone.
Slot recurring(Slot slot, const Graph& graph) {
  std::get<0>(slot) = graph.are_iterations ? 0 : std::get<0>(slot);
  return slot;
}

/// The slots in which the rank takes longer than its peer. Noise makes a slot as often shorter as
/// longer, so each counts only as far as it is longer over all iterations.
std::vector<SlotExcess> compare_slots(const Graph& graph, const Excess& excess, bool by_call) {
  const auto own = nodes_by_slot(graph, excess.rank, excess, by_call);
  const auto peers = excess.peer && !excess.is_throughout
                         ? nodes_by_slot(graph, *excess.peer, excess, by_call)
                         : decltype(own){};
  std::vector<SlotExcess> slots;
  std::map<Slot, Balance> balances;
  std::vector<NodeId> nodes;
  auto peer = peers.begin();
  for (auto next = own.begin(); next != own.end();) {
    const Slot slot = next->first;
    for (nodes.clear(); next != own.end() && next->first == slot; ++next) {
      nodes.push_back(next->second);
    }
    double peer_ns = 0;
    LongestPieces of_peer;
    for (; peer != peers.end() && peer->first <= slot; ++peer) {
      if (peer->first == slot) {
        peer_ns += graph.nodes[peer->second].work_ns;
        if (excess.side == Side::kHost) {
          of_peer.add(graph.nodes[peer->second].work_ns);
        }
      }
    }
    const double ns = work_of(graph, nodes) - peer_ns;
    Balance& balance = balances[recurring(slot, graph)];
    balance.net_ns += ns;
    if (ns > 0) {
      balance.over_ns += ns;
      slots.push_back({slot, ns, nodes, of_peer});
    }
  }
  for (SlotExcess& each : slots) {
    const Balance& balance = balances[recurring(each.slot, graph)];
    each.ns *= balance.net_ns / balance.over_ns;
  }
  std::erase_if(slots, [](const SlotExcess& each) { return each.ns <= 0; });
  return slots;
}

Series total_by_iteration(const std::vector<SlotExcess>& slots, const Excess& excess) {
  Series totals(excess.ns.size());
  for (const SlotExcess& slot : slots) {
    totals[slot.iteration()] += slot.ns;
  }
  return totals;
}

/// A late host is late in one piece: that which, less the delay, leaves the slot most like the
/// peer's. The slot's nodes are in descending order of length.
std::ptrdiff_t late_piece(const Graph& graph, const SlotExcess& slot, double delay_ns) {
  const auto count = std::min(std::ssize(slot.nodes), std::ssize(slot.of_peer.ns));
  std::pair<double, std::ptrdiff_t> nearest(HUGE_VAL, 0);
  for (std::ptrdiff_t late = 0; late < count; ++late) {
    LongestPieces fixed;
    for (std::ptrdiff_t piece = 0; piece < count; ++piece) {
      fixed.add(graph.nodes[slot.nodes[piece]].work_ns - (piece == late ? delay_ns : 0));
    }
    // In whole nanoseconds, so that of equally good pieces the longest is taken.
    nearest = std::min(nearest, {std::round(fixed.distance_to(slot.of_peer)), late});
  }
  return nearest.second;
}

/// Slow kernels are slow throughout.
void spread(const Graph& graph, SlotExcess& slot, Side side, double ns,
            std::vector<Overrun>& overruns) {
  std::vector<NodeId>& nodes = slot.nodes;
  const double share = ns / work_of(graph, nodes);
  std::ranges::stable_sort(nodes, std::greater(),
                           [&](NodeId id) { return graph.nodes[id].work_ns; });
  if (side == Side::kHost) {
    const auto late = nodes.begin() + late_piece(graph, slot, ns);
    std::rotate(nodes.begin(), late, late + 1);
  }
  for (const NodeId id : nodes) {
    const double work = graph.nodes[id].work_ns;
    const double part = std::min(work, side == Side::kGpu ? share * work : ns);
    if (part > 0) {
      overruns.push_back({id, part});
      ns -= part;
    }
  }
}

std::vector<Overrun> locate_in_kernels(const Graph& graph, const Excess& excess) {
  std::vector<Overrun> overruns;
  for (const KernelTime& time : kernel_times_of(graph, excess.rank, std::nullopt)) {
    const std::string& name = graph.labels[graph.shapes[time.shape].label].name;
    if (excess.ns[graph.nodes[time.node].iteration] > 0 &&
        std::ranges::binary_search(excess.kernels, name)) {
      overruns.push_back({time.node, time.ns});
    }
  }
  return overruns;
}

}  // namespace

Series where_known(Series excess, const Series& times) {
  for (std::size_t iteration = 0; iteration < excess.size(); ++iteration) {
    excess[iteration] = std::isnan(times[iteration]) ? 0 : excess[iteration];
  }
  return excess;
}

std::vector<int> late_iterations(const Excess& excess) {
  std::vector<int> late;
  for (std::size_t iteration = 0; iteration < excess.ns.size(); ++iteration) {
    if (excess.ns[iteration] > 0) {
      late.push_back(static_cast<int>(iteration));
    }
  }
  return late;
}

int example_iteration(const Excess& excess) {
  std::vector<int> late = late_iterations(excess);
  std::ranges::stable_sort(late, {}, [&](int iteration) { return excess.ns[iteration]; });
  return late.empty() ? 0 : late[late.size() / 2];
}

std::vector<Overrun> locate(const Graph& graph, const Excess& excess) {
  if (!excess.kernels.empty()) {
    return locate_in_kernels(graph, excess);
  }
  // Where the two ranks' calls do not line up, as in different stages, the slots in which the
  // rank is over add up to much more than its excess, and than it has over that peer in all.
  constexpr double kLinedUp = 1.25;
  std::vector<SlotExcess> slots = compare_slots(graph, excess, true);
  Series over_in = total_by_iteration(slots, excess);
  if (sum_of(over_in) > kLinedUp * sum_of(excess.ns)) {
    std::vector<SlotExcess> coarse = compare_slots(graph, excess, false);
    if (Series in_all = total_by_iteration(coarse, excess);
        sum_of(over_in) > kLinedUp * sum_of(in_all)) {
      slots = std::move(coarse);
      over_in = std::move(in_all);
    }
  }
  std::vector<Overrun> overruns;
  for (SlotExcess& slot : slots) {
    const double share = slot.ns / over_in[slot.iteration()];
    spread(graph, slot, excess.side, share * excess.ns[slot.iteration()], overruns);
  }
  return overruns;
}

void remove_delay(std::span<const Overrun> overruns, Scenario& scenario) {
  for (const Overrun& overrun : overruns) {
    scenario.shorten(overrun.node, overrun.ns);
  }
}

}  // namespace dprof::analysis
