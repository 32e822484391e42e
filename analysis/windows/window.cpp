#include "analysis/windows/window.h"

#include <algorithm>

#include "analysis/graph/phases.h"
#include "analysis/graph/slices.h"
#include "analysis/graph/spell_out.h"
#include "analysis/iterations/partial.h"
#include "analysis/match/group_roles.h"
#include "analysis/match/match.h"
#include "analysis/tables/iteration_table.h"
#include "analysis/tables/overview.h"
#include "trace/quality.h"

namespace dprof::analysis {
namespace {

bool surveys_show_iterations(const std::vector<RankSurvey>& surveys) {
  return std::ranges::any_of(surveys, [](const RankSurvey& survey) {
    return survey.marker || survey.cadence.value_or(Cadence{}).kind != Cadence::Kind::kNone;
  });
}

/// The first iteration that some rank has not finished, on its host and GPUs, by the end of the
/// core.
int first_unfinished(const Job& job, const Numbering& numbering,
                     const std::vector<RankSurvey>& surveys) {
  int first = numbering.first + numbering.count;
  for (RankIndex index = 0; index < job.ranks.size() && job.core.end != AlignedTime::max();
       ++index) {
    const RankSummary& rank = job.ranks[index];
    for (std::size_t k = rank.iterations.size(); k-- > 0;) {
      const HostIteration& iteration = rank.iterations[k];
      const auto runs_on = [&](const RowSummary& row) {
        return row.iterations[k].interval.end > rank.slice.core.end;
      };
      if (iteration.interval.end <= rank.slice.core.end &&
          std::ranges::none_of(rank.rows, runs_on)) {
        // A rank that communicates with no other can be far behind them.
        first =
            surveys[index].marked_until > iteration.interval.end && k + 1 == rank.iterations.size()
                ? std::min(first, iteration.index + 1)
                : first;
        break;
      }
      first = std::min(first, iteration.index);
    }
  }
  return first;
}

}  // namespace

std::vector<RankSummary> take_summaries(std::vector<ReducedRank>& ranks) {
  std::vector<RankSummary> summaries;
  summaries.reserve(ranks.size());
  for (ReducedRank& rank : ranks) {
    summaries.push_back(std::move(rank.summary));
  }
  return summaries;
}

Window::Window(const Run& run, const WindowPlan& plan, std::vector<RankSummary> ranks,
               const std::vector<RankSurvey>& surveys, const clocksync::ClockModel& clocks,
               const Options& options)
    : job(join_ranks(run, std::move(ranks), clocks)) {
  job.core = plan.core;
  awaited = split_waits(job);

  iteration_source = reconcile_iterations(run, options, job);
  job.first_iteration = plan.first_iteration;
  const Numbering numbering = number_iterations(run, options, job);
  job.partial_iterations = find_partial_iterations(job, numbering);
  job.iteration_count =
      std::max(0, first_unfinished(job, numbering, surveys) - job.first_iteration);
  job.has_iterations = job.is_whole_run()
                           ? numbering.count > 0
                           : surveys_show_iterations(surveys) || has_summaries(run, options);
  job.quality["summarised_windows"] = std::ranges::count_if(
      numbering.kept, [&](const KeptIteration& kept) { return job.period_of(kept.index) >= 0; });
  roles = find_roles(job);
  infer_group_roles(job, roles);
  figures = measure_window(job, numbering, options.threads);
  std::ranges::for_each(figures.iterations, average_rows);
}

void Window::add_graph(const Run& run, std::vector<ReducedRank>& ranks, const Options& options) {
  if (!options.diagnose) {
    return;
  }
  std::vector<RankGraph> graphs;
  graphs.reserve(ranks.size());
  for (ReducedRank& rank : ranks) {
    graphs.push_back(std::move(rank.graph));
  }
  const std::string lost(kLostEvents);
  const std::int64_t lost_events =
      counters_of(job)[lost] + (run.quality.contains(lost) ? run.quality.at(lost) : 0);
  graph = join_graphs(job, std::move(graphs), figures.iterations, lost_events);
  job.quality["dropped_edges"] = graph.dropped_edges;
  job.quality["inferred_edges"] = std::ranges::count_if(graph.nodes, [&](const Node& node) {
    return node.inferred && holds(job.core, {node.end_ns});
  });

  paths = critical_paths(graph, job);
  for (Iteration& iteration : figures.iterations) {
    iteration.critical_path = describe_path(graph, job, paths[job.period_of(iteration.index)]);
  }
  add_phases(graph, job, figures.iterations);
  if (const int period = job.period_of(options.graph_iteration.value_or(-1)); period >= 0) {
    exported = spelled_out(period);
  }
  if (!job.has_iterations) {
    if (options.graph_iteration && !graph.detailed.empty()) {
      exported = spelled_out(0);
    }
    cut_into_slices(graph);
    paths = critical_paths(graph, job);
  }

  keep_to_detailed_periods(graph);
  for (int period = 0; period < std::ssize(paths); ++period) {
    if (!graph.is_detailed(period)) {
      paths[period].clear();
    }
  }
  replay.emplace(graph, job);
}

IterationGraph Window::spelled_out(int period) const {
  IterationGraph spelled = spell_out(graph, job, paths[period], period);
  spelled.name = job.has_iterations ? figures.iterations[period].name : "";
  return spelled;
}

}  // namespace dprof::analysis
