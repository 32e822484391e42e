// Passes each window of a run through every part of the analysis, and then draws the result from
// what those have kept.

#include "analysis/analyse.h"

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "analysis/blame/blame_log.h"
#include "analysis/fabric/fabric.h"
#include "analysis/findings/memory_findings.h"
#include "analysis/findings/rule.h"
#include "analysis/history/changes.h"
#include "analysis/history/part_log.h"
#include "analysis/history/past.h"
#include "analysis/match/microbatches.h"
#include "analysis/memory/memory_log.h"
#include "analysis/progress/dumped_progress.h"
#include "analysis/progress/watch.h"
#include "analysis/replay/user_findings.h"
#include "analysis/replay/what_if.h"
#include "analysis/tables/iteration_table.h"
#include "analysis/tables/layout_table.h"
#include "analysis/tables/operations.h"
#include "analysis/tables/overview.h"
#include "analysis/tables/roofline_table.h"
#include "analysis/tables/serving_table.h"
#include "analysis/verdict/blind_spots.h"
#include "trace/errors.h"
#include "trace/parallel.h"

namespace dprof::analysis {
namespace {

/// For each of its iterations; empty unless it is a pipeline's.
std::vector<float> bubbles_of(const Window& window) {
  std::vector<float> bubbles(window.roles.are_stages ? window.figures.iterations.size() : 0);
  for (std::size_t period = 0; period < bubbles.size(); ++period) {
    bubbles[period] = static_cast<float>(pipeline_bubble(window.figures.iterations[period]));
  }
  return bubbles;
}

Judged judged_in(const Bases& bases) {
  const auto steps_in = [&](Basis basis) {
    return bases.usual() == Basis::kSteady
               ? ClassTotal{std::ssize(bases.periods(basis)), std::llround(bases.length_ns(basis))}
               : ClassTotal{};
  };
  return {std::llround(bases.length_ns(Basis::kWhole)), steps_in(Basis::kSettled),
          steps_in(Basis::kSteady)};
}

/// What only the graph can tell: blame, findings and the answers to --what-if.
class Diagnosis {
 public:
  Diagnosis(const Run& run, const Options& options, Windows& windows)
      : run_(run),
        options_(options),
        windows_(windows),
        delays_(windows),
        blame_(delays_),
        user_findings_(options.user_findings, run.ranks()) {
    for (const std::string& question : options.what_ifs) {
      what_ifs_.emplace_back(question, run.ranks());
    }
  }

  /// `classes` are those of the iterations so far.
  void add(const Window& window, const IterationClasses& classes, const FabricSummary& fabric) {
    const Blame blame = blame_.add(window, classes);
    const std::size_t first_period = delays_.first_period(windows_.size() - 1);
    exported_ = exported_ ? exported_ : window.exported;
    if (!window.replay || window.graph.detailed.empty()) {
      return;
    }
    if (const std::optional<Nanos> error_ns = window.replay->error_ns()) {
      replay_error_ns_ = replay_error_ns_.value_or(0) + *error_ns;
    }
    unexplained_by_period_.resize(first_period);
    for (const Path& path : window.paths) {
      unexplained_by_period_.push_back(static_cast<float>(unexplained_ns(window.graph, path)));
    }
    const WhatIf::PeerChanges peers{
        [&](RankIndex rank, Scenario& scenario) {
          for (const Side side : kSides) {
            remove_delay(locate(window.graph, blame.excess_of(rank, side)), scenario);
          }
        },
        [&](Scenario& scenario) { blame.balance(window.job, window.graph, scenario); },
        count_microbatches(window.job, window.roles), bubbles_of(window)};
    const auto replay = [&](WhatIf& what_if) {
      what_if.add(window.job, window.graph, *window.replay, first_period, peers);
    };
    std::ranges::for_each(what_ifs_, replay);
    user_findings_.replay(replay);
    apply_rules(window, blame, fabric);
  }

  /// The result has all of its rows.
  void finish(const IterationClasses& classes, Result& result) {
    const Blame blame = blame_.finish(classes);
    const Bases& bases = blame.bases;
    result.judged = judged_in(bases);
    // Rules leave out what stragglers cause and what is not steady, and had only each window's own
    // word for which those are.
    if (blame_.windows_disagree_with(blame)) {
      rules_ = findings::all_rules();
      for (std::size_t number = 0; number < windows_.size(); ++number) {
        const Window& window = windows_.at(number);
        apply_rules(window, blame_.restricted(blame, window, number), result.fabric);
      }
    }
    for (const WhatIf& what_if : what_ifs_) {
      result.what_ifs.push_back(what_if.answer(bases));
    }
    priced_user_findings_ = user_findings_.finish(
        [&](const WhatIf& what_if) { return what_if.answer(bases); }, result.quality.warnings);
    if (const Basis usual = bases.usual(); replay_error_ns_ && bases.length_ns(usual) > 0) {
      result.quality.replay_error_pct =
          100 * static_cast<double>(*replay_error_ns_) / bases.length_ns(Basis::kWhole);
      result.quality.unexplained_pct =
          100 * bases.sum(unexplained_by_period_)[usual] / bases.length_ns(usual);
    }
    if (!blame.own_time.detailed.empty()) {
      const findings::RunContext context(run_, result, blame, delays_, windows_);
      std::ranges::move(findings::conclude(rules_, context), std::back_inserter(result.findings));
    }
    if (options_.graph_iteration) {
      result.graph = graph_of(*options_.graph_iteration, blame);
    }
  }

  /// Once it has finished.
  const std::vector<Finding>& user_findings() const { return priced_user_findings_; }

 private:
  void apply_rules(const Window& window, const Blame& blame, const FabricSummary& fabric) {
    if (window.replay && !window.graph.detailed.empty()) {
      const findings::WindowContext context(run_, window, *window.replay, blame, fabric);
      // Each holds a replay's memory while it runs.
      constexpr unsigned kMostAtOnce = 4;
      const unsigned threads = options_.threads != 0 ? options_.threads : usable_cores();
      parallel_for(
          rules_.size(), [&](std::size_t rule) { rules_[rule]->add(context); },
          std::min(threads, kMostAtOnce));
    }
  }

  /// An `iteration` of -1 picks one of median length.
  std::optional<IterationGraph> graph_of(int iteration, const Blame& blame) {
    const Periods& run = blame.own_time;
    if (const std::ptrdiff_t last =
            run.are_iterations ? run.first_iteration + std::ssize(run.periods) - 1 : 0;
        iteration > last) {
      throw UsageError(fmt::format("there is no iteration {}; the last is {}", iteration, last));
    }
    if (iteration >= 0 && iteration < run.first_iteration) {
      throw UsageError(
          fmt::format("the events of iteration {} were evicted; those from {} on are left",
                      iteration, run.first_iteration));
    }
    if (exported_ || run.detailed.empty()) {
      return exported_;
    }
    const auto [window, period] = delays_.find(iteration < 0 ? blame.bases.typical_period(run)
                                                             : iteration - run.first_iteration);
    return window.spelled_out(period);
  }

  const Run& run_;
  const Options& options_;
  Windows& windows_;
  DelayReplayer delays_;
  BlameLog blame_;
  UserFindings user_findings_;
  std::vector<Finding> priced_user_findings_;
  std::vector<WhatIf> what_ifs_;
  std::vector<std::unique_ptr<findings::Rule>> rules_ = findings::all_rules();
  std::optional<Nanos> replay_error_ns_;
  std::vector<float> unexplained_by_period_;
  std::optional<IterationGraph> exported_;
};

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
