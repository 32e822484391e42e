// Host work that every rank does while its GPU has nothing to run.

#include <fmt/format.h>

#include <algorithm>

#include "analysis/findings/causes.h"
#include "analysis/model/reason.h"

namespace dprof::analysis::findings {
namespace {

/// Any step that ends in a sync leaves the GPU idle for a moment.
constexpr double kStarvedShare = 0.05;

/// Each node's host work that no other finding accounts for.
std::vector<float> plain_host_work(const WindowContext& window) {
  const Graph& graph = window.graph;
  std::vector<float> work(graph.nodes.size());
  for (RankIndex rank = 0; rank < graph.rank_count(); ++rank) {
    for (NodeId id = graph.first_node[rank];
         window.blame.has_gpu[rank] && id < graph.first_node[rank + 1]; ++id) {
      const Node& node = graph.nodes[id];
      work[id] = node.kind == NodeKind::kHost && window.is_usual(node) ? node.work_ns : 0;
    }
  }
  for (const Cost& cost : graph.costs) {
    work[cost.node] = std::max(0.0F, work[cost.node] - cost.ns);
  }
  for (const Overrun& overrun : window.overruns) {
    work[overrun.node] = std::max(0.0F, work[overrun.node] - static_cast<float>(overrun.ns));
  }
  return work;
}

std::string advice_on_starving(std::string_view why, const Place* place) {
  if (why != reason::kCode && !why.empty()) {
    return advice_on(why, place);
  }
  return fmt::format(
      "Do that work while the GPU runs, or capture the step in a CUDA graph if it is mostly "
      "launching.{}",
      place != nullptr ? "" : " Recording with --sample shows which functions it is in.");
}

class GpuStarvedRule : public Rule {
 public:
  void add(const WindowContext& window) override {
    const std::vector<float> work = plain_host_work(window);
    std::map<std::uint32_t, double> by_label;
    double starved_ns = 0;
    for (const int period : window.usual_periods()) {
      for (const PathNode& part : window.paths[period]) {
        if (part.node != kNoNode && work[part.node] > 0) {
          const Node& node = window.graph.nodes[part.node];
          const double ns =
              static_cast<double>(part.interval.length()) * work[part.node] / node.work_ns;
          by_label[node.label] += ns;
          starved_ns += ns;
          if (2 * work[part.node] > node.work_ns) {
            sightings_.add(window, window.graph.rank_of(part.node), part.interval);
          }
        }
      }
    }
    for (const auto& [label, ns] : by_label) {
      by_range_[range_name(window.job, window.graph, label)] += ns;
    }
    starved_ns_ += starved_ns;
    if (window.is_worth_replay(starved_ns, kStarvedShare)) {
      Scenario scenario(window.graph);
      for (NodeId id = 0; id < work.size(); ++id) {
        scenario.shorten(id, work[id]);
      }
      gain_ns_ += window.usual_gain(scenario);
    }
  }

  std::vector<Finding> finish(const RunContext& context) override {
    // The critical path visits whichever host is latest, while the other GPUs wait in collectives.
    // That is jitter or imbalance. Only the time for which the GPUs idle is starvation.
    const double idle_ns = total_idle_ns(context);
    starved_ns_ = std::min(starved_ns_, idle_ns);
    Finding finding{.kind = "gpu_starved", .cause = "host"};
    if (context.share_of_step(starved_ns_) < kStarvedShare ||
        !context.set_gain(finding, std::min(gain_ns_, idle_ns), kStarvedShare)) {
      return {};
    }
    for (RankIndex rank = 0; rank < context.ranks.size(); ++rank) {
      if (context.blame.has_gpu[rank]) {
        finding.ranks.push_back(context.ranks[rank]);
      }
    }
    const auto& [range, range_ns] = largest_in(by_range_);
    const std::optional<Place> place = sightings_.busiest_place(context);
    const Place* known = place ? &*place : nullptr;
    // Each range and line has some share of the host's time, and only a large one is a cause.
    const bool tells = !place || 2 * range_ns > starved_ns_;
    finding.reason =
        reason_for_host_time({.place = known, .range = tells ? std::string_view(range) : ""});
    finding.advice = advice_on_starving(finding.reason, known);
    finding.message =
        fmt::format("The GPU waits for the host for {}{}; keeping it fed saves up to {}.",
                    context.each_step(starved_ns_),
                    range.empty() ? "" : ", most of all in " + quoted_name(range), saving(finding));
    if (place) {
      finding.where = place->where;
      finding.message += fmt::format(" The line with most of that time is {}.", place->describe());
    }
    finding.evidence = {
        fmt::format("a GPU idles for {}; the gain leaves out stragglers, and can overlap that of "
                    "fewer launches",
                    context.each_step(idle_ns))};
    return {finding};
  }

 private:
  std::map<std::string, double> by_range_;
  Sightings sightings_;
  double starved_ns_ = 0;
  double gain_ns_ = 0;
};

}  // namespace

std::unique_ptr<Rule> gpu_starved() {
  return std::make_unique<GpuStarvedRule>();
}

}  // namespace dprof::analysis::findings
