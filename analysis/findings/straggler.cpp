// Ranks whose own time makes the others wait. `blame/` decides who; this says what they
// were doing, against a peer.

#include <fmt/format.h>

#include <algorithm>

#include "analysis/findings/rule.h"
#include "analysis/host/lateness.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

/// What the latest of some stragglers was doing.
struct Account {
  std::string place;  ///< "in `load_batch`", or "".
  std::string sentence;
  bool may_be_work = true;  ///< False if it is known to have slept, been held up or throttled.
};

std::string name_of_rank(const RunContext& context, RankIndex rank) {
  return fmt::format("rank {}", context.ranks[rank].value);
}

std::string when_late(const RunContext& context, const std::vector<int>& iterations) {
  if (!context.has_iterations || context.periods.periods.size() < 2) {
    return "";
  }
  const std::vector<int>& all = context.periods.detailed;
  const std::vector<int>& settled = context.bases.periods(Basis::kSettled);
  const std::string_view judged =
      all.size() < context.periods.periods.size() ? " with full detail" : "";
  if (std::ranges::includes(iterations, settled) && settled.size() > 1) {
    return fmt::format(" in every step{}", judged);
  }
  const int first = context.periods.iteration_of(iterations.front());
  if (iterations.size() == 1) {
    return fmt::format(" in iteration {}", first);
  }
  if (iterations.front() == all[all.size() - iterations.size()]) {
    return fmt::format(" in every step{} from iteration {} on", judged, first);
  }
  return fmt::format(" in {} of {} steps{}", iterations.size(), all.size(), judged);
}

/// In a run without iterations, an example is one slice.
std::string_view scope_of(const Example& example) {
  const Job& job = example.window.job;
  const bool is_all = job.is_whole_run() && example.window.graph.periods.size() == 1;
  return job.has_iterations || is_all ? "" : ", in one stretch of the run";
}

AlignedInterval interval_of(const Node& node) {
  return {{node.end_ns - static_cast<Nanos>(node.work_ns)}, {node.end_ns}};
}

/// The nodes that are mostly excess, or failing any, all that hold some.
std::vector<AlignedInterval> late_intervals(const Graph& graph,
                                            const std::vector<Overrun>& overruns) {
  std::vector<AlignedInterval> all;
  std::vector<AlignedInterval> tight;
  for (const Overrun& overrun : overruns) {
    const Node& node = graph.nodes[overrun.node];
    all.push_back(interval_of(node));
    if (2 * overrun.ns >= node.work_ns && 10 * overrun.ns >= overruns.front().ns) {
      tight.push_back(all.back());
    }
  }
  return tight.empty() ? all : tight;
}

double host_time_in(const Graph& graph, RankIndex rank, int iteration, std::uint32_t label) {
  double ns = 0;
  for (const Node& node : graph.nodes_of(rank)) {
    const bool counts = node.kind == NodeKind::kHost && node.iteration == iteration;
    ns += counts && node.label == label ? node.work_ns : 0;
  }
  return ns;
}

void adopt(const Explanation& explanation, Account& account, Finding& finding) {
  account.sentence = " " + explanation.sentence;
  account.may_be_work = explanation.activity == "computing" || explanation.activity == "io";
  finding.advice = explanation.advice;
  std::ranges::copy(explanation.evidence, std::back_inserter(finding.evidence));
}

Account explain_host(const RunContext& context, const Example& example,
                     const std::vector<Overrun>& overruns, Finding& finding) {
  const Job& job = example.window.job;
  const Graph& graph = example.window.graph;
  const Excess& excess = example.excess;
  const int iteration = example.period;
  std::map<std::uint32_t, double> by_range;
  double total_ns = 0;
  for (const Overrun& overrun : overruns) {
    by_range[graph.nodes[overrun.node].label] += overrun.ns;
    total_ns += overrun.ns;
  }
  const auto [label, ns] = largest_in(by_range);
  const std::string range = range_name(job, graph, label);
  const std::string call =
      host_activity(context.run, job.ranks[excess.rank].rank,
                    job.fit(excess.rank).to_local(interval_of(graph.nodes[overruns.front().node])));
  Account account{.may_be_work = call.find("sleep") == std::string::npos};
  if (2 * ns >= total_ns && !range.empty()) {
    account.place = " in " + quoted_name(range);
    if (excess.peer) {
      finding.evidence.push_back(
          fmt::format("{} takes it {}, against {} on {}{}", quoted_name(range),
                      duration(host_time_in(graph, excess.rank, iteration, label)),
                      duration(host_time_in(graph, *excess.peer, iteration, label)),
                      name_of_rank(context, *excess.peer), scope_of(example)));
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
  if (const auto explanation = explain_host_time(
          context.run, job.clocks, job.ranks[excess.rank].rank, late_intervals(graph, overruns))) {
    adopt(*explanation, account, finding);
  }
  return account;
}

std::string describe_use(const KernelUse& use) {
  return use.count == 0 ? "no launch"
                        : fmt::format("{} in {} launch{}", format_duration(use.ns), use.count,
                                      use.count == 1 ? "" : "es");
}

Account explain_gpu(const RunContext& context, const Example& example,
                    const std::vector<Overrun>& overruns, Finding& finding) {
  const Job& job = example.window.job;
  const Graph& graph = example.window.graph;
  const Excess& excess = example.excess;
  const int iteration = example.period;
  const KernelProfile own = kernel_profile(graph, excess.rank, iteration);
  KernelProfile peer =
      excess.peer ? kernel_profile(graph, *excess.peer, iteration) : KernelProfile{};
  const bool slower = excess.peer && same_work_is_slower(own, peer);
  const auto over = [&](const auto& kernel) { return kernel.second.ns - peer[kernel.first].ns; };
  const auto worst = std::ranges::max_element(own, {}, over);
  Account account;
  if (worst != own.end() && excess.peer) {
    const bool holds_most = 2.0 * static_cast<double>(over(*worst)) >= excess.ns[iteration];
    account.place = holds_most ? " in " + quoted_name(worst->first) : " across kernels";
    finding.evidence.push_back(fmt::format("{} takes it {}, against {} on {}{}",
                                           quoted_name(worst->first), describe_use(worst->second),
                                           describe_use(peer[worst->first]),
                                           name_of_rank(context, *excess.peer), scope_of(example)));
  }
  // Kernel times alone cannot tell a larger batch from a slower GPU: the same grid can do more
  // work.
  const bool launches_more = excess.peer && launches_in(own) > launches_in(peer) && !slower;
  finding.advice =
      launches_more ? "This rank launches kernels that its peers do not. Spread or drop what it "
                      "alone computes."
                    : "Either this rank has more work than its peers, or its GPU is slower. Run "
                      "the rank on another GPU: if the delay stays with the GPU, check its clocks, "
                      "temperature and other users with nvidia-smi.";
  const Node& node = graph.nodes[overruns.front().node];
  if (const auto explanation = explain_gpu_time(
          context.run, job.clocks, job.ranks[excess.rank].rank,
          graph.lanes[excess.rank][node.lane].device, late_intervals(graph, overruns))) {
    adopt(*explanation, account, finding);
  }
  return account;
}

/// A persistent excess counts only its usual size in warm-up and beside another delay. Such an
/// iteration is no example of it.
Excess as_recorded(const Blame& blame, const Excess& excess) {
  if (!excess.is_persistent) {
    return excess;
  }
  const Series recorded = blame.excess_of(excess.rank, excess.side).ns;
  Excess plain = excess;
  for (int period = 0; period < std::ssize(recorded); ++period) {
    if (!blame.bases.holds(Basis::kSettled, period) ||
        recorded[period] > 1.01 * excess.ns[period]) {
      plain.ns[period] = 0;
    }
  }
  return sum_of(plain.ns) > 0 ? plain : excess;
}

Finding describe_stragglers(const RunContext& context, const StragglerGroup& group) {
  const Excess& excess = group.worst();
  const bool host = excess.side == Side::kHost;
  const Example example = context.delays.example(as_recorded(context.blame, excess));
  const int iteration = example.iteration;
  Finding finding{.kind = "straggler",
                  .ranks = context.ranks_of(group.ranks),
                  .cause = host ? "host" : "gpu",
                  .iterations = context.has_iterations ? group.iterations : std::vector<int>{},
                  .example = context.periods.periods[iteration]};
  context.set_gain(finding, group.gain, group.basis());
  const double own_ns = context.blame.own_time.of(excess.rank, excess.side)[iteration];
  finding.evidence.push_back(
      fmt::format("{}{} has {} of {} work where {} is usual, not counting any wait{}",
                  context.has_iterations
                      ? fmt::format("in iteration {}, ", context.periods.iteration_of(iteration))
                      : "",
                  name_of_rank(context, excess.rank), duration(own_ns), host ? "host" : "GPU",
                  duration(own_ns - excess.ns[iteration]), scope_of(example)));

  std::vector<Overrun> overruns = locate(example.window.graph, example.excess);
  std::ranges::stable_sort(overruns, std::greater(), &Overrun::ns);
  const Account account =
      overruns.empty() ? Account{}
                       : (host ? explain_host : explain_gpu)(context, example, overruns, finding);
  const bool one = finding.ranks.size() == 1;
  const std::string who =
      one ? fmt::format("Rank {}'s {} is", finding.ranks.front().value, host ? "host" : "GPU")
          : fmt::format("The {} of ranks {} are up to", host ? "hosts" : "GPUs",
                        format_ranks(finding.ranks));
  const double late_ns = context.has_iterations ? excess.ns[iteration] : sum_of(excess.ns);
  finding.message =
      fmt::format("{} {} late{}{}; fixing {} saves {}", who, duration(late_ns), account.place,
                  when_late(context, group.iterations), one ? "it" : "them", saving(finding));
  if (Finding joint; group.is_hidden) {
    context.set_gain(joint, context.blame.joint_gain, group.basis());
    finding.message += fmt::format(" alone, and {} with the other stragglers", saving(joint));
  }
  finding.message += "." + account.sentence;
  if (Finding spread; group.spread_gain && account.may_be_work) {
    context.set_gain(spread, *group.spread_gain, group.basis());
    spread = spread.leading_pct() < finding.leading_pct() ? spread : finding;
    finding.message += fmt::format(
        " If that work must be done, spreading it over the ranks saves {}.", saving(spread));
  }
  if (context.result.quality.lost_events > 0) {
    finding.evidence.emplace_back("events were lost, so the gain is less certain");
  }
  if (context.blame.shared_gpu()) {
    finding.message +=
        fmt::format(" The ranks {}share a GPU, whose time slices distort the gain.",
                    context.blame.time_slices == TimeSlices::kCertain ? "" : "seem to ");
  }
  return finding;
}

class StragglerRule : public Rule {
 public:
  std::vector<Finding> finish(const RunContext& context) override {
    std::vector<Finding> found;
    for (const StragglerGroup& group : context.blame.stragglers) {
      found.push_back(describe_stragglers(context, group));
    }
    return found;
  }
};

}  // namespace

std::unique_ptr<Rule> straggler() {
  return std::make_unique<StragglerRule>();
}

}  // namespace dprof::analysis::findings
