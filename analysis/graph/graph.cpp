#include "analysis/graph/graph.h"

#include <algorithm>
#include <numeric>

#include "analysis/graph/label_table.h"
#include "analysis/graph/meetings.h"
#include "analysis/graph/transfer_times.h"

namespace dprof::analysis::graph {
namespace {

void append_rank(const Job& job, RankGraph own, LabelTable& labels, Graph& graph) {
  const auto rank = static_cast<RankIndex>(graph.rank_count());
  const RankSummary& summary = job.ranks[rank];
  const auto first = static_cast<StepId>(graph.steps.size());
  const auto moved = [&](StepId step) { return step == kNoStep ? step : step + first; };

  std::vector<std::uint32_t> label_of{0};
  for (const Label& label : std::span(own.labels).subspan(1)) {
    label_of.push_back(labels.named(label.name, label_of[label.parent]));
  }
  for (Step step : own.steps) {
    step.end_ns = job.aligned(rank, LocalTime{step.end_ns}).ns;
    step.after = moved(step.after);
    step.cause = moved(step.cause);
    step.host = moved(step.host);
    step.label = label_of[step.label];
    if (step.iteration >= 0 && !summary.iterations.empty()) {
      step.iteration = summary.iterations[step.iteration].index;
    } else if (graph.periods.size() > 1 || !summary.iteration_source.empty()) {
      step.iteration = -1;
    } else {
      step.iteration = std::min(step.iteration, 0);
    }
    graph.steps.push_back(step);
  }
  for (ExchangeSteps& steps : own.exchanges) {
    steps = {moved(steps.arrival), moved(steps.transfer)};
  }
  // A kernel's name need not say what it does: an all-to-all runs in a SendRecv kernel.
  for (const Entry& entry : summary.entries) {
    const Function function = summary.signature_of(entry).function;
    const Exchange* exchange = summary.exchange_of(entry);
    if (exchange != nullptr && exchange->library == Library::kNccl &&
        function != Function::kUnknown && own.exchanges[entry.exchange].transfer != kNoStep) {
      graph.steps[own.exchanges[entry.exchange].transfer].label = labels.function(function);
    }
  }
  for (Cost cost : own.costs) {
    cost.step += first;
    graph.costs.push_back(cost);
  }
  graph.first_step.push_back(static_cast<StepId>(graph.steps.size()));
  graph.lanes.push_back(std::move(own.lanes));
  graph.exchanges.push_back(std::move(own.exchanges));
}

AlignedInterval extent_of_period(const Graph& graph) {
  AlignedInterval extent{AlignedTime::max(), AlignedTime::min()};
  for (const Step& step : graph.steps) {
    if (step.iteration == 0) {
      extent.start = std::min(extent.start, {step.end_ns - static_cast<Nanos>(step.work_ns)});
      extent.end = std::max(extent.end, {step.end_ns});
    }
  }
  return extent.start < extent.end ? extent : AlignedInterval{};
}

std::vector<int> detailed_periods(const Job& job, std::size_t periods) {
  std::vector<std::size_t> ranks_in(periods);
  for (const RankSummary& rank : job.ranks) {
    for (const int iteration : whole_iterations(rank)) {
      ++ranks_in[iteration];
    }
  }
  const std::size_t most = std::ranges::max(ranks_in);
  std::vector<int> detailed(periods);
  std::iota(detailed.begin(), detailed.end(), 0);
  std::erase_if(detailed, [&](int period) { return 2 * ranks_in[period] < most; });
  return detailed;
}

bool most_transfers_have_peers(const Graph& graph) {
  std::int64_t majority = 0;
  for (const Step& step : graph.steps) {
    if (step.kind == StepKind::kTransfer) {
      majority += step.cause == kNoStep ? -1 : 1;
    }
  }
  return majority > 0;
}

}  // namespace

bool Graph::is_detailed(int period) const {
  return std::ranges::binary_search(detailed, period);
}

Nanos Graph::length_ns() const {
  Nanos length = 0;
  for (const int period : detailed) {
    length += periods[period].length();
  }
  return length;
}

int Graph::typical_period() const {
  std::vector<int> indices = detailed;
  std::ranges::stable_sort(indices, {}, [&](int index) { return periods[index].length(); });
  return indices[(indices.size() - 1) / 2];
}

RankIndex Graph::rank_of(StepId step) const {
  return std::upper_bound(first_step.begin(), first_step.end(), step) - first_step.begin() - 1;
}

ExchangeSteps Graph::steps_of(const Job& job, EntryRef member) const {
  const ExchangeIndex exchange = job.entry(member).exchange;
  return exchange == kNoIndex ? ExchangeSteps{} : exchanges[member.rank][exchange];
}

void Graph::gather_transfers(const Job& job, const JointOperation& operation,
                             std::vector<RankStep>& transfers) const {
  transfers.clear();
  for (const EntryRef member : job.members_of(operation)) {
    if (const StepId step = steps_of(job, member).transfer; step != kNoStep) {
      transfers.emplace_back(member.rank, step);
    }
  }
}

void Graph::add_lateness(RankIndex rank, StepId step, Nanos late_ns) {
  if (const int iteration = steps[step].iteration; iteration >= 0 && late_ns > 0) {
    lateness_ns[rank][iteration] += static_cast<double>(late_ns);
  }
}

std::vector<int> whole_iterations(const RankSummary& rank) {
  const RowSummary& row = rank.rows.front();
  const std::vector<LocalInterval>& captures = row.from_mpi ? rank.any_capture : rank.full_capture;
  std::vector<int> whole;
  for (std::size_t own = 0; own < rank.iterations.size(); ++own) {
    const HostIteration& iteration = rank.iterations[own];
    const bool is_first = own == 0 || rank.opens_capture(iteration);
    const HostIteration& previous = rank.iterations[is_first ? own : own - 1];
    const LocalTime start = is_first ? iteration.interval.start : previous.interval.end;
    const auto capture =
        std::ranges::lower_bound(captures, iteration.interval.end, {}, &LocalInterval::end);
    if (iteration.index >= 0 && iteration.index - previous.index <= 1 &&
        row.windows[own].busy.measured() && capture != captures.end() && capture->start <= start) {
      whole.push_back(iteration.index);
    }
  }
  return whole;
}

void keep_to_detailed_periods(Graph& graph) {
  if (graph.detailed.size() == graph.periods.size()) {
    return;
  }
  for (Step& step : graph.steps) {
    step.iteration = graph.is_detailed(step.iteration) ? step.iteration : -1;
  }
}

Graph join_graphs(const Job& job, std::vector<RankGraph> ranks, const Result& result) {
  Graph graph{.first_step = {0}, .labels = {Label{}}};
  for (const Iteration& iteration : result.iterations) {
    graph.periods.push_back(iteration.interval);
  }
  // Room for every meeting that there can be; pages that stay unused cost nothing.
  std::size_t steps = 2 * job.operations.size() + job.members.size();
  for (const RankGraph& rank : ranks) {
    steps += rank.steps.size();
  }
  graph.steps.reserve(steps);
  LabelTable labels(graph.labels);
  for (RankGraph& rank : ranks) {
    append_rank(job, std::move(rank), labels, graph);
  }
  if (graph.periods.empty()) {
    graph.periods.push_back(extent_of_period(graph));
  }
  graph.detailed = detailed_periods(job, graph.periods.size());
  connect_ranks(job, graph);
  separate_waits(job, graph);
  if (result.quality.lost_events > 0 && most_transfers_have_peers(graph)) {
    excuse_lost_waits(job, graph);
  }
  return graph;
}

}  // namespace dprof::analysis::graph
