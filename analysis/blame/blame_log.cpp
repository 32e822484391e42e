#include "analysis/blame/blame_log.h"

#include <algorithm>
#include <cmath>

#include "analysis/blame/stragglers.h"
#include "analysis/graph/slices.h"

namespace dprof::analysis {
namespace {

/// To spare reading all windows again, another finding may be off by this share of the run...
constexpr double kNegligibleShare = 0.005;
/// ...and by this share of its own gain.
constexpr double kNegligibleError = 0.02;

/// The slices with which a run begins are its warm-up if they are long, as iterations would be. A
/// job of a few calls repeats nothing, and all of it counts.
IterationClasses classes_of_slices(const Periods& slices) {
  if (slices.periods.size() < kSlicesInWindow) {
    return {};
  }
  IterationLengths lengths;
  for (const AlignedInterval slice : slices.periods) {
    lengths.add(slice.length());
  }
  // Warm-up ends somewhere within the slice that follows the long ones.
  const int long_ones = lengths.classes().first_settled;
  return {.first_settled = long_ones > 0 ? long_ones + 1 : 0};
}

}  // namespace

Blame BlameLog::add(const Window& window, const IterationClasses& classes) {
  const Graph& graph = window.graph;
  Blame blame{.roles = window.roles,
              .own_time = OwnTime(graph, window.job, window.roles),
              .bases = graph.are_iterations ? Bases(graph, classes, window.job.first_iteration)
                                            : Bases(graph, {}),
              .gpu_sharing = find_gpu_sharing(window.job, graph)};
  for (const RankSummary& rank : window.job.ranks) {
    blame.has_gpu.push_back(rank.has_gpu());
  }
  if (run_.has_gpu.empty() || graph.detailed.size() > most_detailed_) {
    most_detailed_ = graph.detailed.size();
    run_.roles = blame.roles;
    run_.has_gpu = blame.has_gpu;
    run_.gpu_sharing = blame.gpu_sharing;
  }
  run_.own_time.append(blame.own_time);
  usual_ns_ += blame.bases.length_ns(blame.bases.usual());

  delays_.judge_window(window);
  find_stragglers(delays_, blame);
  blamed_.push_back(delays_.amounts_of(fix_of(blame.stragglers), blamed_.size()));
  return blame;
}

Blame BlameLog::finish(const IterationClasses& classes) {
  const Periods& periods = run_.own_time;
  run_.bases = periods.are_iterations ? Bases(periods, classes, periods.first_iteration)
                                      : Bases(periods, classes_of_slices(periods));
  delays_.judge_run();
  find_stragglers(delays_, run_);
  return std::move(run_);
}

bool BlameLog::windows_disagree_with(const Blame& run) const {
  double difference_ns = 0;
  for (std::size_t window = 0; window < blamed_.size(); ++window) {
    DelayReplayer::Amounts amounts = delays_.amounts_of(fix_of(run.stragglers), window);
    for (const auto& [who, ns] : blamed_[window]) {
      amounts[who] -= ns;
    }
    double largest_ns = 0;
    for (const auto& [who, ns] : amounts) {
      largest_ns = std::max(largest_ns, std::abs(ns));
    }
    difference_ns += largest_ns;
  }
  const double usual_ns = run.bases.length_ns(run.bases.usual());
  return difference_ns > kNegligibleShare * usual_ns ||
         std::abs(usual_ns_ - usual_ns) > kNegligibleError * usual_ns;
}

Blame BlameLog::restricted(const Blame& run, const Window& window, std::size_t number) {
  Blame blame{run.roles, run.has_gpu, OwnTime(window.graph, window.job, run.roles),
              run.bases.restricted(window.graph, delays_.first_period(number)), run.gpu_sharing};
  for (const StragglerGroup& group : run.stragglers) {
    StragglerGroup& part = blame.stragglers.emplace_back(StragglerGroup{group.ranks});
    for (const Excess& excess : group.excesses) {
      part.excesses.push_back(delays_.part_of(excess, number));
    }
  }
  blame.joint_gain = blame.bases.sum(delays_.gain_by_period(fix_of(run.stragglers), number));
  return blame;
}

}  // namespace dprof::analysis
