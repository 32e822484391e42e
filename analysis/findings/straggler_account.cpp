#include "analysis/findings/straggler_account.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/host/purpose.h"
#include "analysis/model/reason.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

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

/// Says in which range or call the delay lies. Returns the range, if one holds most of it.
std::string name_late_range(const RunContext& context, const Example& example,
                            const std::vector<Overrun>& overruns, Account& account,
                            Finding& finding) {
  const Job& job = example.window.job;
  const Graph& graph = example.window.graph;
  const Excess& excess = example.excess;
  std::map<std::uint32_t, double> by_range;
  double total_ns = 0;
  for (const Overrun& overrun : overruns) {
    by_range[graph.nodes[overrun.node].label] += overrun.ns;
    total_ns += overrun.ns;
  }
  const auto [label, ns] = largest_in(by_range);
  std::string range = 2 * ns >= total_ns ? range_name(job, graph, label) : "";
  const std::string call =
      host_activity(context.run, job.ranks[excess.rank].rank,
                    job.fit(excess.rank).to_local(interval_of(graph.nodes[overruns.front().node])));
  account.may_be_work = call.find("sleep") == std::string::npos;
  if (!range.empty()) {
    account.place = " in " + quoted_name(range);
    if (excess.peer) {
      finding.evidence.push_back(
          fmt::format("{} takes it {}, against {} on {}{}", quoted_name(range),
                      duration(host_time_in(graph, excess.rank, example.period, label)),
                      duration(host_time_in(graph, *excess.peer, example.period, label)),
                      name_of_rank(context, *excess.peer), scope_of(example)));
    }
  } else if (!call.empty()) {
    account.place = " in " + quoted_name(call);
  } else if (2 * ns >= total_ns && finding.where.file.empty()) {
    finding.evidence.emplace_back("the delay lies outside any range, operator or CUDA call");
  }
  if (!call.empty()) {
    finding.evidence.push_back("its longest delay is in " + quoted_name(call));
  }
  return range;
}

/// From every late step of the example's window, since one step holds few samples.
std::vector<Place> late_places(const RunContext& context, const Example& example,
                               const std::vector<Overrun>& overruns) {
  const Window& window = example.window;
  const Excess& excess = example.excess;
  const std::vector<int> periods = late_iterations(excess);
  Stretches late;
  for (const Overrun& overrun : overruns) {
    late.push_back(interval_of(window.graph.nodes[overrun.node]));
  }
  const auto throughout = [&](RankIndex rank) {
    return code_profile(context, window, rank, host_stretches(window.graph, rank, periods));
  };
  CodeComparison comparison{
      .late = code_profile(context, window, excess.rank, united(std::move(late))),
      .delay_ns = sum_of(excess.ns)};
  if (!excess.peer) {
    return {};
  }
  comparison.own = throughout(excess.rank);
  comparison.usual = throughout(*excess.peer);
  // Against a peer without stacks, all of the rank's code would look like its own.
  if (comparison.usual.empty()) {
    return {};
  }
  std::vector<Place> places = find_delaying_places(comparison);
  if (places.empty()) {
    // A wait that leaves no record, as XLA's, can put the delay in the wrong node of its step.
    comparison.late = comparison.own;
    places = find_delaying_places(std::move(comparison));
  }
  return places;
}

/// What the kernel or the collector did to the thread, which no line of the program is to blame
/// for.
std::optional<std::string_view> outside_reason(const std::optional<Explanation>& explanation) {
  const std::string activity = explanation ? explanation->activity : "";
  if (activity == "garbage_collection") {
    return reason::kGarbageCollection;
  }
  if (activity == "descheduled" || activity == "stopped") {
    return activity == "stopped" ? "" : reason::kDescheduled;
  }
  return std::nullopt;
}

std::string describe_use(const KernelUse& use) {
  return use.count == 0 ? "no launch"
                        : fmt::format("{} in {} launch{}", format_duration(use.ns), use.count,
                                      use.count == 1 ? "" : "es");
}

void name_late_kernel(const RunContext& context, const Example& example, RankIndex peer_rank,
                      Account& account, Finding& finding) {
  const Graph& graph = example.window.graph;
  const KernelProfile own = kernel_profile(graph, example.excess.rank, example.period);
  KernelProfile peer = kernel_profile(graph, peer_rank, example.period);
  const auto over = [&](const auto& kernel) { return kernel.second.ns - peer[kernel.first].ns; };
  const auto worst = std::ranges::max_element(own, {}, over);
  if (worst == own.end()) {
    return;
  }
  const Where& where = finding.where;
  const bool holds_most =
      2.0 * static_cast<double>(over(*worst)) >= example.excess.ns[example.period];
  account.place = !where.operator_name.empty() ? " in " + quoted_name(where.operator_name)
                  : holds_most                 ? " in " + quoted_name(worst->first)
                                               : " across kernels";
  account.place += where.module.empty() ? "" : " of " + quoted_name(where.module);
  finding.evidence.push_back(fmt::format(
      "{} takes it {}, against {} on {}{}", quoted_name(worst->first), describe_use(worst->second),
      describe_use(peer[worst->first]), name_of_rank(context, peer_rank), scope_of(example)));
}

}  // namespace

std::string name_of_rank(const RunContext& context, RankIndex rank) {
  return fmt::format("rank {}", context.ranks[rank].value);
}

std::string_view scope_of(const Example& example) {
  const Job& job = example.window.job;
  const bool is_all = job.is_whole_run() && example.window.graph.periods.size() == 1;
  return job.has_iterations || is_all ? "" : ", in one stretch of the run";
}

Account account_for_host(const RunContext& context, const Example& example,
                         const std::vector<Overrun>& overruns, Finding& finding) {
  const Window& window = example.window;
  const Excess& excess = example.excess;
  const std::optional<Explanation> explanation =
      explain_host_time(context.run, window.job.clocks, window.job.ranks[excess.rank].rank,
                        late_intervals(window.graph, overruns));
  const std::optional<std::string_view> outside = outside_reason(explanation);
  const std::vector<Place> places =
      outside ? std::vector<Place>() : late_places(context, example, overruns);
  finding.where = places.empty() ? Where{} : places.front().where;

  Account account;
  const std::string range = name_late_range(context, example, overruns, account, finding);
  finding.advice =
      "Look at what this rank alone does there (input, logging, checkpoints) and at what else runs "
      "on its cores. Recording with --sample, --cpuctxsw or -t osrt tells which it is.";
  if (explanation) {
    adopt(*explanation, account, finding);
  }
  if (outside) {
    finding.reason = *outside;
    return account;
  }
  const bool evaluates = excess.peer && model_calls(context, window, excess.rank, example.period)
                                            .evaluates_unlike(model_calls(
                                                context, window, *excess.peer, example.period));
  const std::string activity = explanation ? explanation->activity : "";
  finding.reason = reason_for_host_time({.place = places.empty() ? nullptr : &places.front(),
                                         .range = range,
                                         .evaluates = evaluates});
  if (activity == "io" && (finding.reason.empty() || finding.reason == reason::kCode)) {
    finding.reason = reason::kIo;
  } else if (finding.reason.empty() && activity == "computing") {
    finding.reason = reason::kCode;
  }
  if (!places.empty()) {
    const double steps =
        context.has_iterations ? static_cast<double>(late_iterations(excess).size()) : 1;
    const std::string other = "on " + name_of_rank(context, excess.peer.value_or(0));
    account.sentence.insert(0, " " + describe_time(places.front(), steps, other, !explanation));
    account.may_be_work = account.may_be_work && !places.front().is_mostly_asleep();
    add_other_places(places, steps, other, finding);
  }
  const std::string advice = advice_on(finding.reason, places.empty() ? nullptr : &places.front());
  finding.advice = advice.empty() ? finding.advice : advice;
  return account;
}

Account account_for_gpu(const RunContext& context, const Example& example,
                        const std::vector<Overrun>& overruns, Finding& finding) {
  const Window& window = example.window;
  const Excess& excess = example.excess;
  Account account;
  if (excess.peer) {
    const WorkDifference difference =
        compare_workloads(gpu_workload(context, window, excess.rank, example.period),
                          gpu_workload(context, window, *excess.peer, example.period),
                          "on " + name_of_rank(context, *excess.peer));
    finding.reason = difference.reason;
    finding.where = difference.where;
    account.sentence = difference.sentence.empty() ? "" : " " + difference.sentence;
    account.may_be_work = difference.reason != reason::kSlowerDevice;
    name_late_kernel(context, example, *excess.peer, account, finding);
  }
  finding.advice =
      finding.reason.empty()
          ? "Either this rank has more work than its peers, or its GPU is slower. Run the rank on "
            "another GPU: if the delay stays with the GPU, check its clocks, temperature and other "
            "users with nvidia-smi."
          : advice_on(finding.reason, nullptr);
  const Node& node = window.graph.nodes[overruns.front().node];
  const auto throttling = explain_gpu_time(
      context.run, window.job.clocks, window.job.ranks[excess.rank].rank,
      window.graph.lanes[excess.rank][node.lane].device, late_intervals(window.graph, overruns));
  // More work also draws more power, so throttling beside it is not the cause.
  if (throttling && (finding.reason.empty() || finding.reason == reason::kSlowerDevice)) {
    adopt(*throttling, account, finding);
    finding.reason = reason::kSlowerDevice;
  }
  return account;
}

}  // namespace dprof::analysis::findings
