#include "analysis/graph/graph.h"

#include <algorithm>
#include <numeric>

#include "analysis/graph/edges.h"
#include "analysis/reduce/label_table.h"

namespace dprof::analysis {
namespace {

void append_rank(const Job& job, RankGraph own, LabelTable& labels, Graph& graph) {
  const auto rank = static_cast<RankIndex>(graph.rank_count());
  const RankSummary& summary = job.ranks[rank];
  const auto first = static_cast<NodeId>(graph.nodes.size());
  const auto moved = [&](NodeId node) { return node == kNoNode ? node : node + first; };

  std::vector<std::uint32_t> label_of{0};
  for (const Label& label : std::span(own.labels).subspan(1)) {
    label_of.push_back(labels.named(label.name, label_of[label.parent]));
  }
  for (Node node : own.nodes) {
    node.end_ns = job.aligned(rank, LocalTime{node.end_ns}).ns;
    node.after = moved(node.after);
    node.cause = moved(node.cause);
    node.host = moved(node.host);
    node.label = label_of[node.label];
    if (node.iteration >= 0 && !summary.iterations.empty()) {
      node.iteration = job.period_of(summary.iterations[node.iteration].index);
    } else if (!is_one_period(job, summary)) {
      node.iteration = -1;
    } else {
      node.iteration = std::min(node.iteration, 0);
    }
    graph.nodes.push_back(node);
  }
  for (SpanNodes& nodes : own.spans) {
    nodes = {moved(nodes.arrival), moved(nodes.transfer)};
  }
  // A kernel's name need not say what it does: an all-to-all runs in a SendRecv kernel.
  for (const Call& call : summary.calls) {
    const Function function = summary.signature_of(call).function;
    const CallSpan* span = summary.span_of(call);
    if (span != nullptr && span->library == Library::kNccl && function != Function::kUnknown &&
        own.spans[call.span].transfer != kNoNode) {
      graph.nodes[own.spans[call.span].transfer].label = labels.function(function);
    }
  }
  for (Cost cost : own.costs) {
    cost.node += first;
    graph.costs.push_back(cost);
  }
  for (KernelTime time : own.kernel_times) {
    time.node += first;
    time.shape += graph.shapes.size();
    graph.kernel_times.push_back(time);
  }
  for (const KernelShape& shape : own.shapes) {
    graph.shapes.push_back(
        {shape.launch, label_of[shape.label], label_of[shape.full_name], shape.operator_key});
  }
  graph.first_node.push_back(static_cast<NodeId>(graph.nodes.size()));
  graph.lanes.push_back(std::move(own.lanes));
  graph.spans.push_back(std::move(own.spans));
}

AlignedInterval extent_of_period(const Job& job, const Graph& graph) {
  AlignedInterval extent{AlignedTime::max(), AlignedTime::min()};
  for (const Node& node : graph.nodes) {
    if (node.iteration == 0) {
      extent.start = std::min(extent.start, {node.end_ns - static_cast<Nanos>(node.work_ns)});
      extent.end = std::max(extent.end, {node.end_ns});
    }
  }
  extent = intersection(extent, job.core);
  return extent.start < extent.end ? extent : AlignedInterval{};
}

std::vector<int> detailed_periods(const Job& job, std::size_t periods) {
  std::vector<std::size_t> ranks_in(periods);
  for (const RankSummary& rank : job.ranks) {
    for (const int iteration : whole_iterations(job, rank)) {
      ++ranks_in[iteration];
    }
  }
  // In sample mode a whole window can lie between two captures, and has no detail by default.
  const bool has_detail_elsewhere =
      !job.is_whole_run() && job.has_iterations &&
      std::ranges::any_of(job.ranks, [](const RankSummary& rank) {
        return rank.has_gpu() && rank.gpu_not_collected.empty() && !rank.full_capture.empty();
      });
  const std::size_t most = std::accumulate(ranks_in.begin(), ranks_in.end(),
                                           std::size_t{has_detail_elsewhere}, std::ranges::max);
  std::vector<int> detailed(periods);
  std::iota(detailed.begin(), detailed.end(), 0);
  std::erase_if(detailed, [&](int period) { return 2 * ranks_in[period] < most; });
  return detailed;
}

}  // namespace

RankIndex Graph::rank_of(NodeId node) const {
  return std::upper_bound(first_node.begin(), first_node.end(), node) - first_node.begin() - 1;
}

SpanNodes Graph::nodes_of(const Job& job, CallRef member) const {
  const SpanIndex span = job.call(member).span;
  return span == kNoIndex ? SpanNodes{} : spans[member.rank][span];
}

void Graph::hold(Node& transfer, Nanos released) const {
  if (released > nodes[transfer.after].end_ns) {
    transfer.binding = Binding::kCause;
    transfer.work_ns =
        std::clamp(static_cast<float>(transfer.end_ns - released), 0.0F, transfer.work_ns);
  }
}

bool is_one_period(const Job& job, const RankSummary& rank) {
  return !job.has_iterations ||
         (job.is_whole_run() && job.iteration_count == 1 && rank.iteration_source.empty());
}

std::vector<int> whole_iterations(const Job& job, const RankSummary& rank) {
  const std::vector<LocalInterval>& captures =
      rank.measured_library() == Library::kMpi ? rank.any_capture : rank.full_capture;
  std::vector<int> whole;
  for (std::size_t own = 0; own < rank.iterations.size(); ++own) {
    const HostIteration& iteration = rank.iterations[own];
    const bool is_first = own == 0 || rank.opens_capture(iteration);
    const HostIteration& previous = rank.iterations[is_first ? own : own - 1];
    const LocalTime start = is_first ? iteration.interval.start : previous.interval.end;
    const auto capture =
        std::ranges::lower_bound(captures, iteration.interval.end, {}, &LocalInterval::end);
    const bool is_measured = std::ranges::any_of(
        rank.rows, [&](const RowSummary& row) { return row.iterations[own].busy.measured(); });
    if (job.period_of(iteration.index) >= 0 && iteration.index - previous.index <= 1 &&
        is_measured && capture != captures.end() && capture->start <= start) {
      whole.push_back(job.period_of(iteration.index));
    }
  }
  return whole;
}

void keep_to_detailed_periods(Graph& graph) {
  if (graph.detailed.size() == graph.periods.size()) {
    return;
  }
  for (Node& node : graph.nodes) {
    node.iteration = graph.is_detailed(node.iteration) ? node.iteration : -1;
  }
}

Graph join_graphs(const Job& job, std::vector<RankGraph> ranks,
                  const std::vector<Iteration>& iterations, std::int64_t lost_events) {
  Graph graph;
  graph.first_node = {0};
  graph.labels = {Label{}};
  graph.are_iterations = job.has_iterations;
  graph.first_iteration = job.first_iteration;
  for (const Iteration& iteration : iterations) {
    if (iteration.iteration_class == IterationClass::kPartial) {
      graph.partial.push_back(static_cast<int>(graph.periods.size()));
    }
    graph.periods.push_back(iteration.interval);
  }
  // Room for every sync point that there can be; pages that stay unused cost nothing.
  std::size_t nodes = 2 * job.collectives.size() + job.participants.size();
  for (const RankGraph& rank : ranks) {
    nodes += rank.nodes.size();
  }
  graph.nodes.reserve(nodes);
  LabelTable labels(graph.labels);
  for (RankGraph& rank : ranks) {
    append_rank(job, std::move(rank), labels, graph);
  }
  if (!job.has_iterations) {
    graph.periods.push_back(extent_of_period(job, graph));
  }
  graph.detailed = detailed_periods(job, graph.periods.size());
  connect_collectives(job, graph);
  connect_timed_calls(job, graph);
  sort_nodes(graph, job.core);
  excuse_lost_waits(job, lost_events, graph);
  return graph;
}

}  // namespace dprof::analysis
