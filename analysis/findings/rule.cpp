#include "analysis/findings/rule.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/replay/price.h"
#include "trace/units.h"

namespace dprof::analysis::findings {

WindowContext::WindowContext(const Run& own_run, const Window& window, const Replay& own_replay,
                             const Blame& own_blame, const FabricSummary& run_fabric)
    : run(own_run),
      job(window.job),
      graph(window.graph),
      paths(window.paths),
      replay(own_replay),
      blame(own_blame),
      bases(own_blame.bases),
      fabric(run_fabric) {
  for (const StragglerGroup& group : blame.stragglers) {
    for (const Excess& excess : group.excesses) {
      std::ranges::copy(locate(graph, excess), std::back_inserter(overruns));
    }
  }
}

bool WindowContext::is_worth_replay(double ns, double least_share) const {
  // Other windows may have more of it. What this skips understates a gain by under 1% of the run.
  constexpr double kLeastOfOneWindow = 0.0075;
  return ns > 0 && ns >= (job.is_whole_run() ? least_share : kLeastOfOneWindow) *
                             bases.length_ns(bases.usual());
}

Gain WindowContext::gain_from_faster_transfers(std::span<const Rank> ranks, double speedup,
                                               const Stretches& during) const {
  std::vector<bool> named(job.ranks.size());
  for (RankIndex rank = 0; rank < named.size(); ++rank) {
    named[rank] = ranks.empty() || std::ranges::count(ranks, job.ranks[rank].rank) > 0;
  }
  std::vector<bool> done(graph.nodes.size());
  Scenario scenario(graph);
  for (const Collective& collective : job.collectives) {
    const std::span<const CallRef> members = job.participants_of(collective);
    if (std::ranges::none_of(members, [&](CallRef member) { return named[member.rank]; })) {
      continue;
    }
    for (const CallRef member : members) {
      const NodeId id = graph.nodes_of(job, member).transfer;
      if (id != kNoNode && !done[id] && graph.nodes[id].iteration >= 0) {
        const AlignedTime end{graph.nodes[id].end_ns};
        const AlignedTime start = end - static_cast<Nanos>(graph.nodes[id].work_ns);
        done[id] = true;
        scenario.scale(id, during.empty() || length_within(during, {start - 1, end + 1}) > 0
                               ? 1 / speedup
                               : 1);
      }
    }
  }
  return gain(scenario);
}

double WindowContext::gain_beyond_stragglers(Scenario change) const {
  const double alone = usual_gain(change);
  if (overruns.empty() || !is_worth_replay(alone)) {
    return alone;
  }
  remove_delay(overruns, change);
  return std::min(alone, usual_gain(change) - blame.joint_gain[bases.usual()]);
}

RunContext::RunContext(const Run& own_run, const Result& whole, const Blame& verdict,
                       DelayReplayer& own_delays, Windows& all_windows)
    : run(own_run),
      result(whole),
      blame(verdict),
      periods(verdict.own_time),
      bases(verdict.bases),
      has_iterations(verdict.own_time.are_iterations),
      delays(own_delays),
      windows(all_windows) {
  for (const Row& row : result.rows) {
    if (ranks.empty() || ranks.back() != row.rank) {
      ranks.push_back(row.rank);
    }
  }
}

double RunContext::share_of_step(double total_ns) const {
  const double usual_ns = bases.length_ns(bases.usual());
  return usual_ns > 0 ? total_ns / usual_ns : 0;
}

double RunContext::per_step(double total) const {
  return total / bases.steps(bases.usual());
}

std::string RunContext::each_step(double total_ns) const {
  return duration(per_step(total_ns)) + (has_iterations ? " a step" : "");
}

std::string RunContext::each_step(double total, std::string_view things) const {
  return fmt::format("{} {}{}", format_count(std::llround(std::ceil(per_step(total)))), things,
                     has_iterations ? " a step" : "");
}

std::vector<Rank> RunContext::ranks_of(std::span<const RankIndex> indices) const {
  std::vector<Rank> named(indices.size());
  std::ranges::transform(indices, named.begin(), [&](RankIndex index) { return ranks[index]; });
  return named;
}

bool RunContext::set_gain(Finding& finding, double gain_ns, double least_share) const {
  finding.set(price_usual_step(periods, bases, std::max(gain_ns, 0.0)));
  return finding.leading_pct() >= 100 * least_share;
}

bool RunContext::set_gain(Finding& finding, Gain gain, Basis basis, double least_share) const {
  for (double& ns : gain.ns) {
    ns = std::max(ns, 0.0);
  }
  finding.set(price(bases, gain, basis));
  return finding.leading_pct() >= 100 * least_share;
}

bool is_training(const Graph& graph) {
  return std::ranges::any_of(graph.labels, [](const Label& label) {
    return label.name.find("backward") != std::string::npos ||
           label.name.find("Backward") != std::string::npos || label.name == "optimizer" ||
           label.name.starts_with("Optimizer.");
  });
}

}  // namespace dprof::analysis::findings
