#include "analysis/stats/comparison.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/stats/code_changes.h"
#include "analysis/stats/gpu_summaries.h"

namespace dprof::analysis::stats {
namespace {

using Side = std::optional<double> Change::*;
using KernelChanges = std::map<std::string, KernelChange>;
using CollectiveChanges =
    std::map<std::pair<Function, std::optional<std::int64_t>>, CollectiveChange>;

/// The totals of the row with the longest span, which is the one that the job waits for.
Figures longest_totals(const Result& result) {
  const auto longest = std::max_element(
      result.rows.begin(), result.rows.end(),
      [](const Row& a, const Row& b) { return a.totals.span_ns < b.totals.span_ns; });
  return longest == result.rows.end() ? Figures{} : longest->totals;
}

CodeCosts add_kernels(const Run& run, const Analysis& analysis, const NumberSet& ranks,
                      bool per_iteration, Side side, KernelChanges& changes) {
  Selection selection(run, ranks);
  std::size_t shares = analysis.result.rows.size();
  if (per_iteration) {
    selection.limit_to_iterations(analysis);
    shares = selection.row_iterations();
  }
  const auto divisor = static_cast<double>(std::max<std::size_t>(shares, 1));
  for (const KernelSummary& kernel : summarise_kernels(selection)) {
    // A kernel that one run lacks took no time in it.
    KernelChange& change =
        changes.try_emplace(kernel.name, KernelChange{kernel.name, {0, 0}, {0, 0}}).first->second;
    change.time_ns.*side = kernel.duration_ns.total / divisor;
    change.count.*side = kernel.duration_ns.count / divisor;
  }
  std::set<Rank> chosen;
  for (const Row& row : analysis.result.rows) {
    chosen.insert(row.rank);
  }
  const auto rows = static_cast<double>(analysis.result.rows.size());
  return {selection, divisor, chosen.empty() ? 1 : static_cast<double>(chosen.size()) / rows};
}

void add_collectives(const Result& result, bool per_iteration, Side side,
                     CollectiveChanges& changes) {
  std::vector<OperationSummary> operations = result.operations;
  std::stable_sort(operations.begin(), operations.end(),
                   [](const auto& a, const auto& b) { return a.count < b.count; });
  const double divisor = per_iteration ? static_cast<double>(result.iteration_count()) : 1;
  for (const OperationSummary& operation : operations) {
    CollectiveChange& change =
        changes
            .try_emplace({operation.function, operation.bytes},
                         CollectiveChange{operation.function, operation.bytes, {0, 0}})
            .first->second;
    change.count.*side = (change.count.*side).value_or(0) + operation.count / divisor;
    // The busiest communicator comes last, and speaks for all.
    change.transfer_ns.*side = operation.median_transfer_ns;
    change.bus_bandwidth_gbps.*side = operation.bus_bandwidth_gbps;
  }
}

/// Those of the usual steps that show where their time went, if any do.
NumberSet steps_to_examine(const StepTimes& steps) {
  const StepTimes usual = usual_steps(steps);
  const bool some_have_figures = std::ranges::any_of(usual, &StepTime::has_figures);
  std::vector<int> numbers;
  for (const StepTime& step : usual) {
    if (step.has_figures || !some_have_figures) {
      numbers.push_back(step.index);
    }
  }
  return NumberSet::parse(format_numbers(numbers, SIZE_MAX), "the steady steps");
}

ComparedRun describe_run(const Run& run, const Result& result, bool per_iteration) {
  const bool has_steady_figures = result.steady && result.steady->mean.span_ns;
  return {run.name,
          run.ranks().size(),
          result.iteration_count(),
          result.classes,
          !per_iteration       ? longest_totals(result)
          : has_steady_figures ? result.steady->mean
                               : result.typical,
          result.iteration_source};
}

template <class Changes, class Size>
auto largest_first(const Changes& changes, Size size) {
  std::vector<typename Changes::mapped_type> sorted;
  sorted.reserve(changes.size());
  for (const auto& [key, change] : changes) {
    sorted.push_back(change);
  }
  std::stable_sort(sorted.begin(), sorted.end(), [&](const auto& a, const auto& b) {
    return std::abs(size(a, &Change::after) - size(a, &Change::before)) >
           std::abs(size(b, &Change::after) - size(b, &Change::before));
  });
  return sorted;
}

}  // namespace

std::optional<double> Change::pct() const {
  if (!before || !after || *before == 0) {
    return std::nullopt;
  }
  return 100 * (*after - *before) / *before;
}

std::optional<double> Comparison::noise_pct() const {
  if (!steps || steps->before_ns == 0) {
    return std::nullopt;
  }
  return 100 * steps->noise_ns / static_cast<double>(steps->before_ns);
}

bool Comparison::is_within_noise() const {
  return steps &&
         static_cast<double>(std::abs(steps->after_ns - steps->before_ns)) <= steps->noise_ns;
}

Comparison compare_runs(const Run& before, const Run& after, const Options& options,
                        StepMetric metric,
                        const std::function<Analysis(const Run&, const Options&)>& analyse) {
  const Analysis first = analyse(before, options);
  const Analysis second = analyse(after, options);
  const StepTimes first_steps = step_times_of(first.result);
  const StepTimes second_steps = step_times_of(second.result);
  const bool per_iteration = !first_steps.empty() && !second_steps.empty();

  Comparison comparison{.metric = metric,
                        .before = describe_run(before, first.result, per_iteration),
                        .after = describe_run(after, second.result, per_iteration)};
  comparison.before.problems = problems_of_baseline(before, first.result);
  comparison.after.problems = problems_against(after, second.result, before, first.result);
  comparison.step_ns = {comparison.before.figures.span_ns, comparison.after.figures.span_ns};
  const auto mfu_of = [](const Result& result) {
    return result.steady ? result.steady->mfu_pct : std::nullopt;
  };
  comparison.mfu_pct = {mfu_of(first.result), mfu_of(second.result)};
  if (per_iteration) {
    const StepChange& steps =
        comparison.steps.emplace(compare_steps(first_steps, second_steps, metric));
    comparison.step_ns = {steps.before_ns, steps.after_ns};
  }

  KernelChanges kernels;
  CollectiveChanges collectives;
  const auto add_work = [&](const Run& run, const Analysis& whole, const StepTimes& steps,
                            Side side) {
    std::optional<Analysis> usual;
    if (per_iteration) {
      Options narrowed = options;
      narrowed.iterations = steps_to_examine(steps);
      usual = analyse(run, narrowed);
    }
    const Analysis& analysis = usual ? *usual : whole;
    add_collectives(analysis.result, per_iteration, side, collectives);
    return add_kernels(run, analysis, options.ranks, per_iteration, side, kernels);
  };
  const CodeCosts costs_before = add_work(before, first, first_steps, &Change::before);
  const CodeCosts costs_after = add_work(after, second, second_steps, &Change::after);

  comparison.kernels = largest_first(kernels, [](const KernelChange& change, Side side) {
    return (change.time_ns.*side).value_or(0);
  });
  compare_code(costs_before, costs_after, comparison);
  comparison.collectives =
      largest_first(collectives, [](const CollectiveChange& change, Side side) {
        return (change.transfer_ns.*side).value_or(0) * (change.count.*side).value_or(0);
      });
  return comparison;
}

}  // namespace dprof::analysis::stats
