// Host work that every rank does while its GPU has nothing to run.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/findings/rule.h"

namespace dprof::analysis::findings {
namespace {

/// Any step that ends in a sync leaves the GPU idle for a moment.
constexpr double kStarvedShare = 0.05;

/// Each step's host work that no other finding accounts for.
std::vector<float> plain_host_work(const Case& job) {
  // The first of several iterations loads kernels and sets up connections.
  const int first = job.graph.periods.size() > 2 ? 1 : 0;
  std::vector<float> work(job.graph.steps.size());
  for (RankIndex rank = 0; rank < job.job.ranks.size(); ++rank) {
    const bool has_gpu = job.job.ranks[rank].rows.front().device.has_value();
    for (auto id = job.graph.first_step[rank]; has_gpu && id < job.graph.first_step[rank + 1];
         ++id) {
      const graph::Step& step = job.graph.steps[id];
      work[id] = step.kind == graph::StepKind::kHost && step.iteration >= first ? step.work_ns : 0;
    }
  }
  for (const graph::Cost& cost : job.graph.costs) {
    work[cost.step] = std::max(0.0F, work[cost.step] - cost.ns);
  }
  for (const graph::Culprits& culprits : job.blame.stragglers) {
    for (const graph::Overrun& overrun : culprits.overruns) {
      work[overrun.step] = std::max(0.0F, work[overrun.step] - static_cast<float>(overrun.ns));
    }
  }
  return work;
}

}  // namespace

std::vector<Finding> gpu_starved(const Case& job) {
  const std::vector<float> work = plain_host_work(job);
  std::map<std::uint32_t, double> by_range;
  double starved_ns = 0;
  for (const graph::Path& path : job.paths) {
    for (const graph::PathStep& part : path) {
      if (part.step != graph::kNoStep && work[part.step] > 0) {
        const graph::Step& step = job.graph.steps[part.step];
        const double ns =
            static_cast<double>(part.interval.length()) * work[part.step] / step.work_ns;
        by_range[step.label] += ns;
        starved_ns += ns;
      }
    }
  }
  if (job.share_of_run(starved_ns) < kStarvedShare) {
    return {};
  }
  graph::Scenario scenario(job.graph);
  for (graph::StepId id = 0; id < work.size(); ++id) {
    scenario.shorten(id, work[id]);
  }
  Finding finding{.kind = "gpu_starved",
                  .cause = "host",
                  .advice =
                      "Do that work while the GPU runs: prefetch input in more loader "
                      "workers, and move logging and metrics off the step."};
  if (!job.price(finding, job.replay.gain(scenario), kStarvedShare)) {
    return {};
  }
  for (const RankSummary& rank : job.job.ranks) {
    if (rank.rows.front().device) {
      finding.ranks.push_back(rank.rank);
    }
  }
  const auto [label, ns] =
      *std::ranges::max_element(by_range, {}, [](auto pair) { return pair.second; });
  const std::string_view range = job.range_name(label);
  finding.message =
      fmt::format("The GPU waits for the host for {}{}; keeping it fed saves up to {}.",
                  job.each_step(starved_ns),
                  range.empty() ? "" : ", most of all in " + quoted_name(range), saving(finding));
  finding.evidence = {fmt::format(
      "host work is {:.0f}% of the critical path, apart from stragglers and launch overhead",
      100 * job.share_of_run(starved_ns))};
  return {finding};
}

}  // namespace dprof::analysis::findings
