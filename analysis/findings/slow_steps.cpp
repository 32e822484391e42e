// Steps that stand out from the steady ones without any straggler to account for them, and what ran
// in them: an evaluation, a checkpoint that every rank writes, a stall.

#include <fmt/format.h>

#include <algorithm>

#include "analysis/findings/causes.h"
#include "analysis/model/reason.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

/// More iterations than this are counted, not listed.
constexpr std::size_t kMostListed = 6;

/// What one period's critical path was spent on.
struct PathProfile {
  std::map<PathKind, double> by_kind;
  std::map<std::pair<PathKind, std::string>, double> by_name;
  std::int64_t launches = 0;  ///< Of kernels, on the first rank.
  RankIndex rank = 0;         ///< That which holds most of the path.
};

PathProfile profile_of(const RunContext& context, int run_period) {
  const auto [window, period] = context.delays.find(run_period);
  PathProfile profile{.launches = launches_in(kernel_profile(window.graph, 0, period))};
  std::map<RankIndex, Nanos> by_rank{{0, 0}};
  for (const PathNode& part : window.paths[period]) {
    if (part.node == kNoNode || part.queued) {
      continue;
    }
    const Node& node = window.graph.nodes[part.node];
    const PathKind kind = path_kind_of(node);
    const std::string name = node.kind == NodeKind::kHost
                                 ? range_name(window.job, window.graph, node.label)
                                 : window.graph.name_of(node);
    profile.by_kind[kind] += static_cast<double>(part.interval.length());
    profile.by_name[{kind, name}] += static_cast<double>(part.interval.length());
    by_rank[window.graph.rank_of(part.node)] += part.interval.length();
  }
  profile.rank = largest_in(by_rank).first;
  return profile;
}

/// What a slow step has over a steady one.
PathProfile difference(PathProfile slow, const PathProfile& steady) {
  for (const auto& [kind, ns] : steady.by_kind) {
    slow.by_kind[kind] -= ns;
  }
  for (const auto& [name, ns] : steady.by_name) {
    slow.by_name[name] -= ns;
  }
  return slow;
}

/// The range or kernel with most of the extra time of its kind, or "".
std::string_view main_name(const PathProfile& extra, PathKind kind) {
  for (const auto& [key, ns] : extra.by_name) {
    if (key.first == kind && !key.second.empty() && 2 * ns > extra.by_kind.at(kind)) {
      return key.second;
    }
  }
  return "";
}

/// "host work in `evaluate`"
std::string name_work(const PathProfile& extra, PathKind kind) {
  constexpr std::array<std::string_view, 4> kNames{"kernels", "transfers", "copies", "host work"};
  const std::string text(kNames.at(static_cast<std::size_t>(kind)));
  const std::string_view name = main_name(extra, kind);
  return name.empty()
             ? text
             : text + (kind == PathKind::kHost ? " in " : ", most of all ") + quoted_name(name);
}

/// What one rank does in one period.
struct StepWork {
  CodeProfile host;
  GpuWorkload gpu;
};

StepWork work_in(const RunContext& context, RankIndex rank, int run_period) {
  const auto [window, period] = context.delays.find(run_period);
  return {code_profile(context, window, rank, host_stretches(window.graph, rank, {period})),
          gpu_workload(context, window, rank, period)};
}

/// Gives the finding its reason, its line and the advice that follows from them.
void find_cause(const RunContext& context, RankIndex rank, int period, double extra_ns,
                std::string_view range, Finding& finding) {
  constexpr std::string_view kOther = "in a steady step";
  const StepWork steady = work_in(context, rank, context.bases.typical_period(context.periods));
  const StepWork slow = work_in(context, rank, period);
  const bool evaluates = slow.gpu.calls.evaluates_unlike(steady.gpu.calls);
  const std::vector<Place> places =
      find_delaying_places({slow.host, slow.host, steady.host, extra_ns});
  // A host that only waits longer for its GPU or its peers does so at a line that is not to blame.
  const bool has_place =
      !places.empty() && (finding.cause == "host" || evaluates || !places.front().purpose.empty());
  const Place* place = has_place ? &places.front() : nullptr;
  finding.reason = reason_for_host_time({place, finding.cause == "host" ? range : "", evaluates});
  if (place != nullptr) {
    finding.where = place->where;
    finding.message += " " + describe_time(*place, 1, kOther, finding.cause == "host");
    add_other_places(places, 1, kOther, finding);
  } else if (finding.cause == "gpu" && finding.reason.empty()) {
    const WorkDifference difference = compare_workloads(slow.gpu, steady.gpu, kOther);
    finding.reason = difference.reason;
    finding.where = difference.where;
    finding.message += difference.sentence.empty() ? "" : " " + difference.sentence;
    return;
  }
  const std::string advice = finding.reason == reason::kCode
                                 ? "Do that work less often, or in the background."
                                 : advice_on(finding.reason, place);
  finding.advice = advice.empty() ? finding.advice : advice;
}

/// Whether the extra time of a period is one rank's, though that rank is no straggler.
bool is_one_rank_late(const Blame& blame, int period, double extra_ns) {
  for (const Side side : kSides) {
    for (const Role& role : blame.roles.all) {
      Series times;
      for (const RankIndex rank : role) {
        times.push_back(blame.own_time.in_period(rank, side, period));
      }
      if (2 * (quantile(times, 1) - lower_median(times)) > extra_ns) {
        return true;
      }
    }
  }
  return false;
}

void explain(const RunContext& context, int period, double extra_ns, Finding& finding) {
  const PathProfile steady = profile_of(context, context.bases.typical_period(context.periods));
  const PathProfile slow = profile_of(context, period);
  const PathProfile extra = difference(slow, steady);
  if (extra.by_kind.empty() || largest_in(extra.by_kind).second <= 0) {
    return;
  }
  const auto& [kind, ns] = largest_in(extra.by_kind);
  finding.cause = kind == PathKind::kHost ? "host" : kind == PathKind::kTransfer ? "" : "gpu";
  finding.message +=
      fmt::format(" Iteration {} has {} more of {}.", context.periods.iteration_of(period),
                  duration(std::min(ns, extra_ns)), name_work(extra, kind));
  // A step that only stalls launches what the others do, give or take a few.
  constexpr double kMoreLaunches = 1.2;
  const bool does_more =
      static_cast<double>(slow.launches) > kMoreLaunches * static_cast<double>(steady.launches);
  if (does_more) {
    finding.evidence.push_back(fmt::format(
        "rank {} runs {} kernels in it, against {} in a steady step", context.ranks.front().value,
        format_count(slow.launches), format_count(steady.launches)));
  }
  if (is_one_rank_late(context.blame, period, extra_ns)) {
    finding.evidence.emplace_back(
        "some ranks wait for others in it, but none is late more often or "
        "for longer than chance explains");
  }
  finding.advice =
      does_more
          ? "These steps do more than the others, as in an evaluation. Do that less often, or "
            "on less data."
      : kind == PathKind::kHost
          ? "Do that work less often, or in the background. Recording with --sample process-tree "
            "-t cuda,nvtx,nccl,mpi,osrt shows what it is."
      : kind == PathKind::kTransfer
          ? "Look for other traffic on the network at those times, or for larger messages."
          : "Look for larger inputs in those steps, or for another user of the GPUs.";
  find_cause(context, slow.rank, period, extra_ns, main_name(extra, kind), finding);
}

std::string name_steps(std::vector<int> slow, const Periods& all) {
  if (slow.size() > kMostListed) {
    return fmt::format("{} of {} iterations", format_count(std::ssize(slow)),
                       format_count(std::ssize(all.periods)));
  }
  for (int& period : slow) {
    period = all.iteration_of(period);
  }
  return fmt::format("Iteration{} {}", slow.size() == 1 ? "" : "s", format_numbers(slow));
}

class SlowStepsRule : public Rule {
 public:
  std::vector<Finding> finish(const RunContext& context) override {
    const std::vector<AlignedInterval>& periods = context.periods.periods;
    const std::vector<float> extra_ns = unexplained_extra(context);
    Finding finding{.kind = "slow_steps", .ranks = context.ranks};
    for (int period = 0; period < std::ssize(extra_ns); ++period) {
      if (extra_ns[period] > 0) {
        finding.iterations.push_back(period);
      }
    }
    if (finding.iterations.empty() ||
        !context.set_gain(finding, context.bases.sum(extra_ns), Basis::kSettled)) {
      return {};
    }
    std::vector<int> by_extra = finding.iterations;
    std::ranges::stable_sort(by_extra, {}, [&](int period) { return extra_ns[period]; });
    const int example = by_extra[by_extra.size() / 2];
    finding.example = periods[example];
    finding.message = fmt::format(
        "{} took {}{}, against the steady {}; as steady steps they would save {}.",
        name_steps(finding.iterations, context.periods), by_extra.size() > 1 ? "typically " : "",
        format_duration(periods[example].length()), duration(context.bases.mean_ns(Basis::kSteady)),
        saving(finding));
    explain(context, example, extra_ns[example], finding);
    return {finding};
  }

 private:
  /// What each slow step has over a steady one, or 0 if the stragglers account for most of that.
  static std::vector<float> unexplained_extra(const RunContext& context) {
    const Bases& bases = context.bases;
    std::vector<float> extra_ns(context.periods.periods.size());
    if (!context.has_iterations ||
        bases.periods(Basis::kSteady).size() == bases.periods(Basis::kSettled).size()) {
      return extra_ns;
    }
    const std::vector<float> blamed_ns =
        context.delays.gain_by_period(fix_of(context.blame.stragglers));
    const double usually_blamed_ns =
        context.blame.joint_gain[Basis::kSteady] / bases.steps(Basis::kSteady);
    for (const int period : bases.periods(Basis::kSettled)) {
      const double over_ns = static_cast<double>(context.periods.periods[period].length()) -
                             bases.mean_ns(Basis::kSteady);
      const double left_ns = over_ns - std::max(0.0, blamed_ns[period] - usually_blamed_ns);
      if (!bases.holds(Basis::kSteady, period) && !context.periods.is_partial(period) &&
          2 * left_ns > over_ns) {
        extra_ns[period] = static_cast<float>(left_ns);
      }
    }
    // A server's prefill is no slow decode step.
    for (const ServingSteps& steps : context.result.serving) {
      for (int period = 0; steps.are_prefill && period < std::ssize(extra_ns); ++period) {
        if (std::ranges::binary_search(steps.iterations, context.periods.iteration_of(period))) {
          extra_ns[period] = 0;
        }
      }
    }
    return extra_ns;
  }
};

}  // namespace

std::unique_ptr<Rule> slow_steps() {
  return std::make_unique<SlowStepsRule>();
}

}  // namespace dprof::analysis::findings
