// Passes each window of a run through every part of the analysis, and then draws the result from
// what those have kept.

#include "analysis/analyse.h"

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "analysis/diagnosis.h"
#include "analysis/fabric/fabric.h"
#include "analysis/findings/memory_findings.h"
#include "analysis/history/changes.h"
#include "analysis/history/part_log.h"
#include "analysis/history/past.h"
#include "analysis/memory/memory_log.h"
#include "analysis/progress/dumped_progress.h"
#include "analysis/progress/watch.h"
#include "analysis/tables/iteration_table.h"
#include "analysis/tables/layout_table.h"
#include "analysis/tables/operations.h"
#include "analysis/tables/overview.h"
#include "analysis/tables/roofline_table.h"
#include "analysis/tables/serving_table.h"
#include "analysis/verdict/blind_spots.h"
#include "trace/errors.h"

namespace dprof::analysis {
namespace {

void sort_findings(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::tuple(
        finding.kind != "out_of_memory", finding.kind != "hang" && finding.kind != "stall",
        finding.kind != "memory_growth", -finding.leading_pct(), finding.kind != "mismatch");
  });
}

/// For between passes. The threads that read windows have heaps of their own, so what one pass has
/// freed is of no use to the next.
void release_freed_memory(const Windows& windows) {
  if (windows.size() > 1) {
    malloc_trim(0);
  }
}

/// Where an analysis gets its iterations from. A result that keeps only a sample holds on to these.
struct Sources {
  std::shared_ptr<Past> past;
  std::shared_ptr<RankReader> reader;
  std::shared_ptr<Windows> windows;

  void revisit(const Selection& selection, const IterationClasses& classes,
               const IterationVisitor& visit) const {
    const auto visit_classed = [&](Iteration iteration) {
      iteration.iteration_class = classes.of(iteration);
      visit(iteration);
    };
    release_freed_memory(*windows);
    past->for_each_iteration(
        [&](const Iteration& each, Nanos /*bubble_ns*/) {
          selection.visit({&each, 1}, visit_classed);
        },
        nullptr);
    for (std::size_t number = 0; number < windows->size(); ++number) {
      selection.visit(windows->at(number).figures.iterations, visit_classed);
    }
  }
};

/// Null if a window shows a GPU that the survey missed, which a thorough one cannot. `log` is null
/// unless this is one part of a running job.
std::optional<Analysis> try_analysis(const Sources& sources, const Options& options,
                                     bool is_thorough, PartLog* log) {
  Past& past = *sources.past;
  const Run& run = past.run();
  const std::shared_ptr<Windows>& windows = sources.windows;
  const Window* window = windows->next();
  Analysis analysis{{.name = run.name}, window->job.clocks};
  Result& result = analysis.result;
  result.fabric = summarise_fabric(run, analysis.clocks);
  const Selection selection(window->job, options.ranks, options.iterations);
  const Selection visited(window->job, options.ranks,
                          options.visits_all_iterations ? NumberSet() : options.iterations);

  Overview overview;
  RowTotals totals;
  IterationLengths lengths;
  IterationTable iterations(options.most_iteration_bytes);
  OperationTable operations;
  LayoutTable layout;
  ServingTable serving;
  RooflineTable operators;
  ProgressWatch progress;
  std::optional<Diagnosis> diagnosis;
  Coverage coverage;
  if (options.diagnose) {
    diagnosis.emplace(run, options, *windows);
  }
  ChangeLog changes;
  MemoryLog memory;
  const auto add_iteration = [&](const Iteration& whole, Nanos bubble_ns) {
    lengths.add(whole);
    changes.add(whole);
    memory.add(whole);
    selection.visit({&whole, 1}, [&](const Iteration& each) { iterations.add(each, bubble_ns); });
  };
  const auto visit_collectives = [&](const Job& job) {
    if (options.on_collective) {
      for_each_collective(job, visited, options.on_collective);
    }
  };
  past.take_rows_of(window->job);
  past.for_each_iteration(add_iteration, visit_collectives);
  for (; window != nullptr; window = windows->next()) {
    const Job& job = window->job;
    if (!is_thorough && std::ranges::any_of(job.ranks, &RankSummary::contradicts_survey)) {
      return std::nullopt;
    }
    if (result.iteration_source.empty() || result.iteration_source == kBySummaries) {
      result.iteration_source = window->iteration_source;
    }
    overview.add(job);
    totals.add(job, window->figures.rows);
    for (const Iteration& each : window->figures.iterations) {
      add_iteration(each, window->roles.are_stages ? pipeline_bubble(each) : 0);
    }
    selection.visit(window->figures.iterations,
                    [&](const Iteration& each) { serving.add(job, each); });
    operations.add(job, window->awaited, selection);
    layout.add(job, window->roles);
    operators.add(job);
    progress.add(job);
    coverage.add(job);
    memory.add(job);
    visit_collectives(job);
    if (log != nullptr) {
      log->add(*window);
    }
    if (diagnosis) {
      diagnosis->add(*window, lengths.recent_classes(window->figures.iterations.size()),
                     result.fabric);
    }
  }

  const Job& last = windows->at(windows->size() - 1).job;
  const int iteration_count = last.first_iteration + last.iteration_count;
  selection.check_iterations(iteration_count);
  overview.finish(run, last, result);
  result.rows = totals.rows();
  const IterationClasses classes = std::exchange(lengths, {}).classes();
  iterations.finish(classes, result);
  operations.finish(result);
  layout.finish(sources.reader->waiting_kernels(), result);
  result.serving = serving.finish();
  result.roofline = operators.finish();
  release_freed_memory(*windows);
  result.findings = progress.finish(*windows, options);
  if (diagnosis) {
    diagnosis->finish(classes, result);
  }
  result.memory = memory.finish(result.rows);
  add_blind_spots(run, coverage, result);
  diagnose_dumps(run, options, result);
  if (log != nullptr) {
    log->finish(*windows);
    return analysis;
  }
  past.finish(*windows, iteration_count, result);
  changes.finish(classes, options.diagnose, result);
  if (diagnosis) {
    std::ranges::move(findings::memory_findings(result), std::back_inserter(result.findings));
    // Only now, since blind spots withhold some of dprof's own findings but none of the user's.
    std::ranges::copy(diagnosis->user_findings(), std::back_inserter(result.findings));
  }
  selection.narrow(result);
  sort_findings(result.findings);
  if (iterations.is_sample()) {
    result.revisit_iterations = std::bind_front(&Sources::revisit, sources, selection, classes);
  }
  return analysis;
}

/// `reader` may be null, and is used only if the whole run is read.
Analysis analyse_after(const std::shared_ptr<Past>& past, std::shared_ptr<RankReader> reader,
                       const Options& options, PartLog* log = nullptr) {
  if (!reader || !past->is_whole_run()) {
    reader = std::make_shared<RankReader>(past->run(), options);
  }
  // Collectives that have been handed to the caller cannot be taken back for a second try.
  for (bool is_thorough = options.on_collective != nullptr;; is_thorough = true) {
    if (log != nullptr) {
      log->restart();
    }
    const Sources sources{
        past, reader,
        std::make_shared<Windows>(past->run(), options, *reader, is_thorough, past->scope())};
    if (std::optional<Analysis> analysis = try_analysis(sources, options, is_thorough, log)) {
      return std::move(*analysis);
    }
  }
}

}  // namespace

Options with_settings_of(const Run& run, Options options) {
  if (options.iteration_range.empty() && run.settings.contains("iteration")) {
    options.iteration_range = run.settings.at("iteration");
  }
  if (!options.hang_timeout_ns && run.settings.contains("hang-timeout")) {
    options.hang_timeout_ns =
        parse_duration(run.settings.at("hang-timeout"), "the run's --hang-timeout");
  }
  return options;
}

Analysis analyse_with(const std::shared_ptr<RankReader>& reader, const Run& run,
                      const Options& options) {
  Options own = with_settings_of(run, options);
  try {
    return analyse_after(std::make_shared<Past>(run, own), reader, own);
  } catch (const UsageError&) {
    if (own.iteration_range == options.iteration_range) {
      throw;
    }
  }
  // A name that was mistyped when the job was recorded must not spoil every report of it.
  const std::string stored = std::exchange(own.iteration_range, "");
  Analysis analysis = analyse_after(std::make_shared<Past>(run, own), nullptr, own);
  analysis.result.quality.warnings.push_back(fmt::format(
      "the job was recorded with --iteration '{}', which matches no range and no repeated call",
      printable(stored)));
  return analysis;
}

Analysis analyse_part(const Run& run, const Options& options, const Scope& scope, PartLog& log) {
  return analyse_after(std::make_shared<Past>(run, scope), nullptr, options, &log);
}

Analysis analyse(const Run& run, const Options& options) {
  return analyse_with(nullptr, run, options);
}

std::vector<Finding> check_progress(const Run& run, const Options& options) {
  RankReader reader(run, options);
  reader.keep_to_known_kernels();
  Windows windows(run, {.diagnose = false, .window_events = SIZE_MAX, .threads = options.threads},
                  reader, false);
  ProgressWatch progress;
  progress.add(windows.next()->job);
  return progress.finish(windows, options);
}

}  // namespace dprof::analysis
