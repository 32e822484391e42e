// Ranks that take turns at being late. None is a straggler, and every step waits for its slowest.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "analysis/blame/balance.h"
#include "analysis/findings/uneven_work.h"
#include "analysis/model/reason.h"

namespace dprof::analysis::findings {
namespace {

/// The slowest of many is always somewhat slower than their median.
constexpr double kJitterShare = 0.10;

constexpr const char* kHostAdvice =
    "Give each rank cores of its own, and have all ranks do any occasional work in the same step. "
    "Recording with --sample process-tree shows what the late ones do.";
constexpr const char* kGpuAdvice = "Give every rank the same work in a step.";
constexpr const char* kSampleAdvice =
    "Give every rank the same work in a step: sort or pack samples by length.";

/// The rank that is furthest over its peers in one period.
struct Latest {
  double excess_ns = 0;
  RankIndex rank = 0;
  const Role* peers = nullptr;
};

/// Evens out one side of every rank, and returns the latest of each steady step. A host's delay is
/// removed, but a GPU's work must be done, and is spread. The stragglers have findings of their
/// own.
std::vector<Latest> even_out(const WindowContext& window, Side side, Scenario& scenario) {
  std::vector<bool> blamed(window.job.ranks.size());
  for (const StragglerGroup& group : window.blame.stragglers) {
    std::ranges::for_each(group.ranks, [&](RankIndex rank) { blamed[rank] = true; });
  }
  std::vector<Latest> latest(window.graph.periods.size());
  for (const Role& role : window.blame.roles.all) {
    const Series typical = typical_of(window.blame.own_time.of(role, side));
    Role sharers = role;
    std::erase_if(sharers, [&](RankIndex rank) { return blamed[rank]; });
    if (side == Side::kGpu && sharers.size() > 1) {
      balance(window.job, window.graph, window.blame.roles, sharers, side, scenario);
    }
    for (const RankIndex rank : sharers) {
      const Series own = window.blame.own_time.of(rank, side);
      for (const int period : window.usual_periods()) {
        if (own[period] - typical[period] > latest[period].excess_ns) {
          latest[period] = {own[period] - typical[period], rank, &role};
        }
      }
      for (auto id = window.graph.first_node[rank];
           side == Side::kHost && id < window.graph.first_node[rank + 1]; ++id) {
        const Node& node = window.graph.nodes[id];
        if (window.is_usual(node) && own[node.iteration] > typical[node.iteration] &&
            side_of(node) == side) {
          scenario.scale(id, typical[node.iteration] / own[node.iteration]);
        }
      }
    }
  }
  return latest;
}

/// Compares the latest rank with the one that had least to do, in the step where they differ most.
std::optional<UnevenWork> explain_gpu_jitter(const WindowContext& window,
                                             const std::vector<Latest>& latest) {
  const auto worst = std::ranges::max_element(latest, {}, &Latest::excess_ns);
  const auto period = static_cast<int>(worst - latest.begin());
  const RankIndex peer = std::ranges::min(*worst->peers, {}, [&](RankIndex rank) {
    return std::fmin(window.blame.own_time.in_period(rank, Side::kGpu, period), HUGE_VAL);
  });
  std::optional<UnevenWork> found =
      find_uneven_work(window.job, window.graph, period, worst->rank, peer);
  if (found) {
    found->evidence =
        fmt::format("in iteration {}, {}", window.job.first_iteration + period, found->evidence);
  }
  return found;
}

class JitterRule : public Rule {
 public:
  void add(const WindowContext& window) override {
    // Slices are not steps: ranks can be in other phases of one, and catch up within the next.
    if (!window.job.has_iterations) {
      return;
    }
    is_training_ = is_training_ || is_training(window.graph);
    for (const Side side : kSides) {
      Scenario scenario(window.graph);
      const std::vector<Latest> latest = even_out(window, side, scenario);
      const double excess_ns = std::transform_reduce(latest.begin(), latest.end(), 0.0, std::plus(),
                                                     std::mem_fn(&Latest::excess_ns));
      if (side == Side::kGpu && !uneven_work_ && window.is_worth_replay(excess_ns, kJitterShare)) {
        uneven_work_ = explain_gpu_jitter(window, latest);
      }
      excess_ns_[side] += excess_ns;
      gain_ns_[side] +=
          window.is_worth_replay(excess_ns, kJitterShare) ? window.usual_gain(scenario) : 0;
    }
  }

  std::vector<Finding> finish(const RunContext& context) override {
    std::vector<Finding> found;
    for (const Side side : kSides) {
      const bool host = side == Side::kHost;
      const double excess_ns = excess_ns_[side];
      Finding finding{.kind = "jitter",
                      .cause = host ? "host" : "gpu",
                      .advice = host           ? kHostAdvice
                                : is_training_ ? kSampleAdvice
                                               : kGpuAdvice};
      if (context.share_of_step(excess_ns) < kJitterShare ||
          !context.set_gain(finding, gain_ns_[side], kJitterShare)) {
        continue;
      }
      finding.message = fmt::format(
          "The ranks' {} are uneven, though none stands out from the rest; evening them out saves "
          "{}.",
          host ? "hosts" : "GPUs", saving(finding));
      finding.evidence = {fmt::format("the slowest rank takes {} more than the median one",
                                      context.each_step(excess_ns))};
      if (!host && uneven_work_) {
        finding.message = fmt::format("{}, so each step waits for another rank; {} saves {}.",
                                      uneven_work_->cause, uneven_work_->fix, saving(finding));
        finding.evidence.push_back(uneven_work_->evidence);
        finding.advice = uneven_work_->advice;
        finding.reason = reason::kMoreWork;
      }
      if (context.blame.gpu_sharing == GpuSharing::kSideBySide) {
        finding.evidence.emplace_back(kSideBySideCaveat);
      }
      found.push_back(std::move(finding));
    }
    return found;
  }

 private:
  bool is_training_ = false;
  std::optional<UnevenWork> uneven_work_;
  std::map<Side, double> excess_ns_;
  std::map<Side, double> gain_ns_;
};

}  // namespace

std::unique_ptr<Rule> jitter() {
  return std::make_unique<JitterRule>();
}

}  // namespace dprof::analysis::findings
