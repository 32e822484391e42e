// Ranks that take turns at being late. None is a straggler, and every step waits for its slowest.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "analysis/findings/rule.h"

namespace dprof::analysis::findings {
namespace {

/// The slowest of many is always somewhat slower than their median.
constexpr double kJitterShare = 0.10;

/// Evens out one side of every rank, and returns the sum of each iteration's largest excess. The
/// stragglers have findings of their own, and the first iteration sets things up.
double even_out(const Case& job, graph::Side side, graph::Scenario& scenario) {
  std::vector<bool> blamed(job.job.ranks.size());
  for (const graph::Culprits& culprits : job.blame.stragglers) {
    std::ranges::for_each(culprits.ranks, [&](RankIndex rank) { blamed[rank] = true; });
  }
  graph::Series largest(job.graph.periods.size());
  for (const graph::Role& role : job.blame.roles.all) {
    const graph::Series typical = graph::typical_of(job.blame.own_time.of(role, side));
    for (const RankIndex rank : role) {
      const graph::Series& own = job.blame.own_time.of(rank, side);
      for (auto id = job.graph.first_step[rank]; id < job.graph.first_step[rank + 1]; ++id) {
        const int iteration = job.graph.steps[id].iteration;
        if (!blamed[rank] && iteration > 0 && own[iteration] > typical[iteration] &&
            graph::side_of(job.graph.steps[id]) == side) {
          scenario.scale(id, typical[iteration] / own[iteration]);
          largest[iteration] = std::max(largest[iteration], own[iteration] - typical[iteration]);
        }
      }
    }
  }
  return std::reduce(largest.begin(), largest.end());
}

}  // namespace

std::vector<Finding> jitter(const Case& job) {
  std::vector<Finding> found;
  for (const graph::Side side : graph::kSides) {
    const bool host = side == graph::Side::kHost;
    graph::Scenario scenario(job.graph);
    const double excess_ns = even_out(job, side, scenario);
    Finding finding{
        .kind = "jitter",
        .cause = host ? "host" : "gpu",
        .advice = host
                      ? "Give each rank cores of its own, prefetch its input, and collect garbage "
                        "on all ranks in the same step."
                      : "Give every rank the same work in a step: sort or pack samples by length."};
    if (job.share_of_run(excess_ns) < kJitterShare ||
        !job.price(finding, job.replay.gain(scenario), kJitterShare)) {
      continue;
    }
    finding.message = fmt::format(
        "The ranks' {} are uneven, though none stands out from the rest; evening them out saves "
        "{}.",
        host ? "hosts" : "GPUs", saving(finding));
    finding.evidence = {fmt::format("the slowest rank takes {} more than the median one",
                                    job.each_step(excess_ns))};
    found.push_back(std::move(finding));
  }
  return found;
}

}  // namespace dprof::analysis::findings
