#include "analysis/blame/balance.h"

#include <algorithm>
#include <numeric>

#include "analysis/graph/slices.h"
#include "analysis/match/all_to_all.h"

namespace dprof::analysis {
namespace {

/// Numbers the stretches of work that the ranks have in common.
class SharedSlots {
 public:
  SharedSlots(const Graph& graph, std::span<const RankIndex> ranks, Side side, bool are_alike)
      : graph_(graph), ranks_(ranks), side_(side) {
    for (const RankIndex rank : ranks) {
      places_.push_back(count_calls(graph, rank));
    }
    for (std::size_t period = 0; period < graph.periods.size(); ++period) {
      const std::int32_t calls = places_.front().in_period[period];
      const bool line_up = are_alike && std::ranges::all_of(places_, [&](const CallPlaces& own) {
                             return own.in_period[period] == calls;
                           });
      first_slot_.push_back(first_slot_.back() + (line_up ? calls + 1 : 1));
    }
  }

  std::size_t size() const { return first_slot_.back(); }

  /// Calls `visit(node, slot)` for the nodes of the rank at `index` in `ranks`.
  template <class Visit>
  void for_each_node(std::size_t index, Visit visit) const {
    const NodeId first = graph_.first_node[ranks_[index]];
    for (NodeId id = first; id < graph_.first_node[ranks_[index] + 1]; ++id) {
      if (const Node& node = graph_.nodes[id]; node.iteration >= 0 && side_of(node) == side_) {
        visit(id, std::min(first_slot_[node.iteration] + places_[index].before[id - first],
                           first_slot_[node.iteration + 1] - 1));
      }
    }
  }

  Series work_of(std::size_t index) const {
    Series work(size());
    for_each_node(index,
                  [&](NodeId id, std::size_t slot) { work[slot] += graph_.nodes[id].work_ns; });
    return work;
  }

 private:
  const Graph& graph_;
  std::span<const RankIndex> ranks_;
  Side side_;
  std::vector<CallPlaces> places_;
  std::vector<std::size_t> first_slot_{0};  ///< For each period, and one more.
};

/// An all-to-all lasts as long as its busiest link needs.
void balance_tokens(const Job& job, const Graph& graph, std::span<const RankIndex> ranks,
                    Scenario& scenario) {
  for (const Collective& collective : job.collectives) {
    const std::span<const CallRef> members = job.participants_of(collective);
    if (!moves_tokens(job, collective) || std::ranges::count(ranks, members.front().rank) == 0) {
      continue;
    }
    const std::optional<Exchanged> bytes = bytes_exchanged(job, collective);
    if (!bytes || bytes->on_busiest_link() <= 0) {
      continue;
    }
    const auto size = static_cast<double>(members.size());
    const double even =
        std::reduce(bytes->sent.begin(), bytes->sent.end()) * (size - 1) / (size * size);
    for (const CallRef member : members) {
      const NodeId id = graph.nodes_of(job, member).transfer;
      if (id != kNoNode && graph.nodes[id].iteration >= 0) {
        scenario.scale(id, std::min(1.0, even / bytes->on_busiest_link()));
      }
    }
  }
}

}  // namespace

void balance(const Job& job, const Graph& graph, const Roles& roles,
             std::span<const RankIndex> ranks, Side side, Scenario& scenario) {
  if (side == Side::kGpu) {
    balance_tokens(job, graph, ranks, scenario);
  }
  const bool spans_stages = roles.are_stages && ranks.size() > roles.all.front().size();
  const SharedSlots slots(graph, ranks, side, !spans_stages);
  Series total_ns(slots.size());
  Series workers(slots.size());  // A rank with no node in a slot cannot be given any of its work.
  for (std::size_t index = 0; index < ranks.size(); ++index) {
    const Series work = slots.work_of(index);
    for (std::size_t slot = 0; slot < work.size(); ++slot) {
      total_ns[slot] += work[slot];
      workers[slot] += work[slot] > 0 ? 1 : 0;
    }
  }
  for (std::size_t index = 0; index < ranks.size(); ++index) {
    const Series work = slots.work_of(index);
    slots.for_each_node(index, [&](NodeId id, std::size_t slot) {
      if (work[slot] > 0) {
        scenario.scale(id, total_ns[slot] / workers[slot] / work[slot]);
      }
    });
  }
}

}  // namespace dprof::analysis
