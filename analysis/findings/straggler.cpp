// Ranks whose own time makes the others wait. `graph/blame.h` decides who; this says what they
// were doing, against a peer.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/findings/rule.h"
#include "analysis/host/lateness.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

/// What the latest of some culprits was doing.
struct Account {
  std::string place;  ///< "in `load_batch`", or "".
  std::string sentence;
};

std::string name_of_rank(const Case& job, RankIndex rank) {
  return fmt::format("rank {}", job.job.ranks[rank].rank.value);
}

std::string when_late(const Case& job, const std::vector<int>& iterations) {
  const std::vector<int>& all = job.graph.detailed;
  if (job.result.iterations.size() < 2) {
    return "";
  }
  const std::string_view judged = all.size() < job.graph.periods.size() ? " with full detail" : "";
  if (iterations.size() == all.size() && all.size() > 1) {
    return fmt::format(" in every step{}", judged);
  }
  if (iterations.size() == 1) {
    return fmt::format(" in iteration {}", iterations.front());
  }
  if (iterations.front() == all[all.size() - iterations.size()]) {
    return fmt::format(" in every step{} from iteration {} on", judged, iterations.front());
  }
  return fmt::format(" in {} of {} steps{}", iterations.size(), all.size(), judged);
}

/// The latest rank's overruns on its side, the largest first.
std::vector<graph::Overrun> overruns_of_worst(const Case& job, const graph::Culprits& culprits) {
  std::vector<graph::Overrun> own;
  std::ranges::copy_if(culprits.overruns, std::back_inserter(own), [&](graph::Overrun overrun) {
    return job.graph.rank_of(overrun.step) == culprits.worst.rank &&
           graph::side_of(job.graph.steps[overrun.step]) == culprits.worst.side;
  });
  std::ranges::stable_sort(own, std::greater(), &graph::Overrun::ns);
  return own;
}

AlignedInterval interval_of(const graph::Step& step) {
  return {{step.end_ns - static_cast<Nanos>(step.work_ns)}, {step.end_ns}};
}

/// The steps that are mostly excess, or failing any, all that hold some.
std::vector<AlignedInterval> late_intervals(const Case& job,
                                            const std::vector<graph::Overrun>& overruns) {
  std::vector<AlignedInterval> all;
  std::vector<AlignedInterval> tight;
  for (const graph::Overrun& overrun : overruns) {
    const graph::Step& step = job.graph.steps[overrun.step];
    all.push_back(interval_of(step));
    if (2 * overrun.ns >= step.work_ns && 10 * overrun.ns >= overruns.front().ns) {
      tight.push_back(all.back());
    }
  }
  return tight.empty() ? all : tight;
}

double host_time_in(const Case& job, RankIndex rank, int iteration, std::uint32_t label) {
  double ns = 0;
  for (const graph::Step& step : job.graph.steps_of(rank)) {
    const bool counts = step.kind == graph::StepKind::kHost && step.iteration == iteration;
    ns += counts && step.label == label ? step.work_ns : 0;
  }
  return ns;
}

void adopt(const Explanation& explanation, Account& account, Finding& finding) {
  account.sentence = " " + explanation.sentence;
  finding.advice = explanation.advice;
  std::ranges::copy(explanation.evidence, std::back_inserter(finding.evidence));
}

Account explain_host(const Case& job, const graph::Excess& excess,
                     const std::vector<graph::Overrun>& overruns, Finding& finding) {
  std::map<std::uint32_t, double> by_range;
  double total_ns = 0;
  for (const graph::Overrun& overrun : overruns) {
    by_range[job.graph.steps[overrun.step].label] += overrun.ns;
    total_ns += overrun.ns;
  }
  const auto [label, ns] =
      *std::ranges::max_element(by_range, {}, [](auto pair) { return pair.second; });
  const std::string_view range = job.range_name(label);
  const std::string call =
      job.detail.host_activity(excess.rank, interval_of(job.graph.steps[overruns.front().step]));
  Account account;
  if (2 * ns >= total_ns && !range.empty()) {
    account.place = " in " + quoted_name(range);
    const int iteration = graph::example_iteration(excess);
    if (excess.peer) {
      finding.evidence.push_back(
          fmt::format("{} takes it {}, against {} on {}", quoted_name(range),
                      duration(host_time_in(job, excess.rank, iteration, label)),
                      duration(host_time_in(job, *excess.peer, iteration, label)),
                      name_of_rank(job, *excess.peer)));
    }
  } else if (!call.empty()) {
    account.place = " in " + quoted_name(call);
  } else if (2 * ns >= total_ns) {
    finding.evidence.emplace_back("the delay lies outside any range, operator or CUDA call");
  }
  if (!call.empty()) {
    finding.evidence.push_back("its longest delay is in " + quoted_name(call));
  }
  finding.advice =
      "Look at what this rank alone does there (input, logging, checkpoints) and at what else runs "
      "on its cores. Recording with --sample, --cpuctxsw or -t osrt tells which it is.";
  if (const auto explanation =
          explain_host_time(job.run, job.job.clocks, job.job.ranks[excess.rank].rank,
                            late_intervals(job, overruns))) {
    adopt(*explanation, account, finding);
  }
  return account;
}

std::string describe_use(const graph::KernelUse& use) {
  return use.count == 0 ? "no launch"
                        : fmt::format("{} in {} launch{}", format_duration(use.ns), use.count,
                                      use.count == 1 ? "" : "es");
}

Account explain_gpu(const Case& job, const graph::Excess& excess,
                    const std::vector<graph::Overrun>& overruns, Finding& finding) {
  const int iteration = graph::example_iteration(excess);
  const graph::KernelProfile own = job.detail.kernels(excess.rank, iteration);
  graph::KernelProfile peer =
      excess.peer ? job.detail.kernels(*excess.peer, iteration) : graph::KernelProfile{};
  const bool slower = excess.peer && graph::same_work_is_slower(own, peer);
  const auto over = [&](const auto& kernel) { return kernel.second.ns - peer[kernel.first].ns; };
  const auto worst = std::ranges::max_element(own, {}, over);
  Account account;
  if (worst != own.end() && excess.peer) {
    const bool holds_most = 2.0 * static_cast<double>(over(*worst)) >= excess.ns[iteration];
    account.place = holds_most ? " in " + quoted_name(worst->first) : " across kernels";
    finding.evidence.push_back(fmt::format(
        "{} takes it {}, against {} on {}", quoted_name(worst->first), describe_use(worst->second),
        describe_use(peer[worst->first]), name_of_rank(job, *excess.peer)));
  }
  finding.advice =
      slower ? "The same kernels run slower on this GPU. Check its clocks, temperature and other "
               "users with nvidia-smi, or give the rank another GPU."
             : "This rank has more GPU work than its peers. Even out batch sizes and sequence "
               "lengths, and spread or drop what it alone computes.";
  const graph::Step& step = job.graph.steps[overruns.front().step];
  if (const auto explanation = explain_gpu_time(
          job.run, job.job.clocks, job.job.ranks[excess.rank].rank,
          job.graph.lanes[excess.rank][step.lane].device, late_intervals(job, overruns))) {
    adopt(*explanation, account, finding);
  }
  return account;
}

Finding describe_culprits(const Case& job, const graph::Culprits& culprits) {
  const graph::Excess& excess = culprits.worst;
  const bool host = excess.side == graph::Side::kHost;
  const int iteration = graph::example_iteration(excess);
  Finding finding{
      .kind = "straggler",
      .ranks = job.ranks_of(culprits.ranks),
      .cause = host ? "host" : "gpu",
      .iterations = job.result.iterations.empty() ? std::vector<int>{} : culprits.iterations,
      .example = job.graph.periods[iteration]};
  const bool pays_alone = job.price(finding, culprits.gain_ns, graph::kWorthBlamingShare);
  const double own_ns = job.blame.own_time.of(excess.rank, excess.side)[iteration];
  finding.evidence.push_back(
      fmt::format("{}{} has {} of {} work where {} is usual, not counting any wait",
                  job.result.iterations.empty() ? "" : fmt::format("in iteration {}, ", iteration),
                  name_of_rank(job, excess.rank), duration(own_ns), host ? "host" : "GPU",
                  duration(own_ns - excess.ns[iteration])));

  const std::vector<graph::Overrun> overruns = overruns_of_worst(job, culprits);
  const Account account = overruns.empty()
                              ? Account{}
                              : (host ? explain_host : explain_gpu)(job, excess, overruns, finding);
  const bool one = finding.ranks.size() == 1;
  const std::string who =
      one ? fmt::format("Rank {}'s {} is", finding.ranks.front().value, host ? "host" : "GPU")
          : fmt::format("The {} of ranks {} are up to", host ? "hosts" : "GPUs",
                        format_ranks(finding.ranks));
  finding.message = fmt::format(
      "{} {} late{}{}; fixing {} saves {}", who, duration(excess.ns[iteration]), account.place,
      when_late(job, culprits.iterations), one ? "it" : "them", saving(finding));
  if (!pays_alone) {
    Finding joint;
    job.price(joint, job.blame.joint_gain_ns);
    finding.message += fmt::format(" alone, and {} with the other stragglers", saving(joint));
  }
  finding.message += "." + account.sentence;
  if (job.result.quality.lost_events > 0) {
    finding.evidence.emplace_back("events were lost, so the gain is less certain");
  }
  if (job.blame.shared_gpu()) {
    finding.message += fmt::format(" The ranks {}share a GPU, whose time slices distort the gain.",
                                   job.blame.sharing == graph::Sharing::kCertain ? "" : "seem to ");
  }
  return finding;
}

}  // namespace

std::vector<Finding> straggler(const Case& job) {
  std::vector<Finding> found;
  for (const graph::Culprits& culprits : job.blame.stragglers) {
    found.push_back(describe_culprits(job, culprits));
  }
  return found;
}

}  // namespace dprof::analysis::findings
