// A host that waits for its GPU in the middle of a step, and so cannot launch ahead.

#include <fmt/format.h>

#include <algorithm>

#include "analysis/findings/causes.h"
#include "analysis/reduce/label_table.h"

namespace dprof::analysis::findings {
namespace {

/// The syncs of a rank but the last of each iteration, which paces the loop, and those directly
/// before an MPI call, which needs the data.
std::vector<NodeId> avoidable_syncs(const Graph& graph, RankIndex rank) {
  std::vector<NodeId> syncs;
  std::int32_t paced_iteration = -1;
  bool needed = false;
  for (NodeId id = graph.first_node[rank + 1]; id-- > graph.first_node[rank];) {
    const Node& node = graph.nodes[id];
    if (node.iteration < 0 || graph.on_gpu(rank, node)) {
      continue;
    }
    if (node.kind == NodeKind::kSync && graph.name_of(node) != kFullQueue) {
      const std::int32_t iteration = graph.are_iterations ? node.iteration : 0;
      if (!needed && iteration == paced_iteration) {
        syncs.push_back(id);
      }
      // A wait for several streams is a chain of steps, which stand or fall together.
      const bool chained = node.after != kNoNode && graph.nodes[node.after].kind == NodeKind::kSync;
      paced_iteration = chained ? paced_iteration : iteration;
      needed = needed && chained;
    }
    needed = needed || node.kind == NodeKind::kTransfer;
  }
  return syncs;
}

class NeedlessSyncRule : public Rule {
 public:
  void add(const WindowContext& window) override {
    const Graph& graph = window.graph;
    Scenario scenario(graph);
    std::map<std::uint32_t, double> by_label;
    blocking_.resize(graph.rank_count());
    for (RankIndex rank = 0; rank < graph.rank_count(); ++rank) {
      std::map<int, Stretches> waits;
      for (const NodeId id : avoidable_syncs(graph, rank)) {
        const Node& sync = graph.nodes[id];
        scenario.release(id);
        if (window.is_usual(sync) && sync.binding == Binding::kCause && sync.after != kNoNode) {
          blocking_[rank] += 1;
          const AlignedInterval blocked{{graph.nodes[sync.after].end_ns}, {sync.end_ns}};
          by_label[sync.label] += static_cast<double>(blocked.length());
          waits[sync.iteration].push_back(blocked);
        }
      }
      for (auto& [iteration, blocked] : waits) {
        sight(window, rank, std::move(blocked));
      }
    }
    for (const auto& [label, ns] : by_label) {
      blocked_ns_[{graph.labels[label].name,
                   range_name(window.job, graph, graph.labels[label].parent)}] += ns;
    }
    gain_ns_ += by_label.empty() ? 0 : window.gain_beyond_stragglers(scenario);
  }

  std::vector<Finding> finish(const RunContext& context) override {
    Finding finding{.kind = "needless_sync",
                    .advice =
                        "Keep values on the GPU until the step ends: .item(), .cpu(), printing "
                        "a tensor and indexing by a mask all wait. Order streams with events."};
    for (RankIndex rank = 0; rank < blocking_.size(); ++rank) {
      if (blocking_[rank] > 0) {
        finding.ranks.push_back(context.ranks[rank]);
      }
    }
    if (finding.ranks.empty()) {
      return {};
    }
    // Launching ahead can only fill the time in which those ranks' GPUs idle. A replay may find
    // more, where nothing but the host's wait shows that two launches run one after the other.
    const double idle_ns = total_idle_ns(context) * static_cast<double>(context.ranks.size()) /
                           static_cast<double>(finding.ranks.size());
    if (!context.set_gain(finding, std::min(gain_ns_, idle_ns))) {
      return {};
    }
    const double most = std::ranges::max(blocking_);
    const auto& [place, ns] = largest_in(blocked_ns_);
    const auto& [call, range] = place;
    finding.message = fmt::format(
        "The host stops for its GPU {}, longest in {}{}; launching ahead instead saves {}.",
        context.each_step(most, context.per_step(most) > 1 ? "times" : "time"), quoted_name(call),
        range.empty() ? "" : " within " + quoted_name(range), saving(finding));
    if (const std::optional<Place> line = sightings_.busiest_place(context)) {
      finding.where = line->where;
      finding.message += fmt::format(" The line that stops it most is {}.", line->describe());
    }
    finding.evidence = {
        fmt::format("a rank is blocked there for {}",
                    context.each_step(ns / static_cast<double>(finding.ranks.size())))};
    return {finding};
  }

 private:
  /// Each stop drains the GPU, however long it takes. Among many, the longest is where the step's
  /// work is awaited, and would hide the line that stops again and again.
  void sight(const WindowContext& window, RankIndex rank, Stretches blocked) {
    constexpr std::size_t kManyStops = 3;
    if (blocked.size() >= kManyStops) {
      blocked.erase(std::ranges::max_element(blocked, {}, &AlignedInterval::length));
    }
    for (const AlignedInterval interval : blocked) {
      sightings_.add(window, rank, interval);
    }
  }

  Series blocking_;  ///< How many times, for each rank.
  std::map<std::pair<std::string, std::string>, double> blocked_ns_;  ///< By call and range.
  Sightings sightings_;
  double gain_ns_ = 0;
};

}  // namespace

std::unique_ptr<Rule> needless_sync() {
  return std::make_unique<NeedlessSyncRule>();
}

}  // namespace dprof::analysis::findings
