#include "analysis/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/match/microbatches.h"
#include "analysis/tables/steady.h"
#include "trace/errors.h"
#include "trace/parallel.h"

namespace dprof::analysis {
namespace {

/// For each of its iterations; empty unless it is a pipeline's whose microbatches are known.
std::vector<float> shrinkable_times_of(const Window& window, std::optional<int> microbatches) {
  std::vector<float> costs;
  if (!window.roles.are_stages || !microbatches) {
    return costs;
  }
  for (const Iteration& iteration : window.figures.iterations) {
    double transfer_ns = 0;
    for (const RowIteration& row : iteration.rows) {
      transfer_ns +=
          static_cast<double>(row.exposed_transfer_ns) / static_cast<double>(iteration.rows.size());
    }
    costs.push_back(static_cast<float>(shrinkable_ns(
        static_cast<double>(iteration.interval.length()),
        static_cast<double>(pipeline_bubble(iteration)), transfer_ns, *microbatches)));
  }
  return costs;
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

}  // namespace

Diagnosis::Diagnosis(const Run& run, const Options& options, Windows& windows)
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

void Diagnosis::add(const Window& window, const IterationClasses& classes,
                    const FabricSummary& fabric) {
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
  const std::optional<int> microbatches = count_microbatches(window.job, window.roles);
  const WhatIf::PeerChanges peers{
      [&](RankIndex rank, Scenario& scenario) {
        for (const Side side : kSides) {
          remove_delay(locate(window.graph, blame.excess_of(rank, side)), scenario);
        }
      },
      [&](Scenario& scenario) { blame.balance(window.job, window.graph, scenario); }, microbatches,
      shrinkable_times_of(window, microbatches)};
  const auto replay = [&](WhatIf& what_if) {
    what_if.add(window.job, window.graph, *window.replay, first_period, peers);
  };
  std::ranges::for_each(what_ifs_, replay);
  user_findings_.replay(replay);
  apply_rules(window, blame, fabric);
}

void Diagnosis::finish(const IterationClasses& classes, Result& result) {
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

void Diagnosis::apply_rules(const Window& window, const Blame& blame, const FabricSummary& fabric) {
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

std::optional<IterationGraph> Diagnosis::graph_of(int iteration, const Blame& blame) {
  const Periods& run = blame.own_time;
  if (const std::ptrdiff_t last =
          run.are_iterations ? run.first_iteration + std::ssize(run.periods) - 1 : 0;
      iteration > last) {
    throw UsageError(fmt::format("there is no iteration {}; the last is {}", iteration, last));
  }
  if (iteration >= 0 && iteration < run.first_iteration) {
    throw UsageError(
        fmt::format("the events of iteration {} were evicted; those from {} on are left", iteration,
                    run.first_iteration));
  }
  if (exported_ || run.detailed.empty()) {
    return exported_;
  }
  const auto [window, period] = delays_.find(iteration < 0 ? blame.bases.typical_period(run)
                                                           : iteration - run.first_iteration);
  return window.spelled_out(period);
}

}  // namespace dprof::analysis
