#include "analysis/tables/steady.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "trace/median.h"

namespace dprof::analysis {
namespace {

bool has_figures(const RowIteration& row) {
  return row.figures.comm_ns.has_value();
}

}  // namespace

Nanos pipeline_bubble(const Iteration& iteration) {
  std::optional<Nanos> least;
  for (const RowIteration& row : iteration.rows) {
    if (has_figures(row)) {
      // A later stage waits for the drain in its next iteration, and the first has none before it.
      const Nanos drain_ns =
          iteration.index == 0 ? std::max<Nanos>(0, iteration.interval.end - row.interval.end) : 0;
      least = std::min(row.exposed_wait_ns + drain_ns, least.value_or(INT64_MAX));
    }
  }
  return least.value_or(0);
}

void SteadySums::ProductSums::add(const RowIteration& row) {
  if (const ProductWork& work = row.products; work.flops > 0) {
    add(ProductSums{1, work.flops, work.at_peak_ns,
                    work.at_peak_ns > 0 ? static_cast<double>(row.figures.span_ns.value_or(0)) : 0,
                    static_cast<double>(row.figures.compute_ns.value_or(0)), work.unmodelled_ns});
  }
}

void SteadySums::ProductSums::add(const ProductSums& other) {
  rows += other.rows;
  flops += other.flops;
  at_peak_ns += other.at_peak_ns;
  rated_span_ns += other.rated_span_ns;
  compute_ns += other.compute_ns;
  unmodelled_ns += other.unmodelled_ns;
}

void SteadySums::ProductSums::describe(Steady& steady) const {
  if (compute_ns > 0) {
    steady.flops = flops / rows;
    steady.unmodelled_pct = 100 * unmodelled_ns / compute_ns;
  }
  if (rated_span_ns > 0) {
    steady.mfu_pct = 100 * at_peak_ns / rated_span_ns;
  }
}

void SteadySums::Sums::add(const RowIteration& row, Nanos bubble) {
  if (has_figures(row)) {
    figures.add(row.figures);
    products.add(row);
    rows += 1;
    exposed_transfer_ns += static_cast<double>(row.exposed_transfer_ns);
    exposed_wait_ns += static_cast<double>(row.exposed_wait_ns);
    bubble_ns += static_cast<double>(bubble);
  }
}

void SteadySums::Sums::add(const Sums& other) {
  figures.add(other.figures);
  products.add(other.products);
  rows += other.rows;
  exposed_transfer_ns += other.exposed_transfer_ns;
  exposed_wait_ns += other.exposed_wait_ns;
  bubble_ns += other.bubble_ns;
  for (const auto& [kind, ns] : other.path.by_kind) {
    path.by_kind[kind] += ns;
  }
  for (const auto& [rank, ns] : other.path.by_rank) {
    path.by_rank[rank] += ns;
  }
}

void SteadySums::add(const Iteration& iteration, Nanos bubble_ns) {
  const Nanos length_ns = iteration.interval.length();
  const bool is_partial = iteration.iteration_class == IterationClass::kPartial;
  lengths_.push_back({length_ns, iteration.index, is_partial});
  // One that was not captured in full says how long a step takes, but not where the time goes.
  if (is_partial || std::ranges::none_of(iteration.rows, has_figures)) {
    return;
  }
  const auto sums_for = [&](Nanos ns) -> Sums& {
    return iteration.index == 0 ? of_iteration_zero_ : by_length_[rounded_length(ns)];
  };
  for (const RowIteration& row : iteration.rows) {
    // A row that waits for a slow iteration to end elsewhere does so in its own next one.
    sums_for(std::max(length_ns, row.interval.length())).add(row, bubble_ns);
  }
  PathTotals& path = sums_for(length_ns).path;
  for (const PathSegment& segment : iteration.critical_path) {
    if (segment.name != kNotRecorded) {
      path.by_kind[segment.kind] += segment.interval.length();
      path.by_rank[segment.rank] += segment.interval.length();
    }
  }
}

/// The parts are the rows' measured means, and a row's share of a step is not quite the step. What
/// it lacks, such as the time before a late rank's first work, is unknown. What it has too much, it
/// waited for the step before to end elsewhere, so waiting is taken last and cut to fit.
Budget SteadySums::budget_of(const Sums& sums, Nanos step_ns) {
  if (sums.rows == 0) {
    return {.unknown_ns = step_ns};
  }
  Nanos left_ns = step_ns;
  const auto take = [&](std::optional<Nanos> part_ns) {
    const Nanos taken_ns = std::clamp<Nanos>(part_ns.value_or(0), 0, left_ns);
    left_ns -= taken_ns;
    return taken_ns;
  };
  const Figures mean = sums.figures.mean();
  const Nanos transfer_ns = std::llround(sums.exposed_transfer_ns / sums.rows);
  const Nanos wait_ns = std::llround(sums.exposed_wait_ns / sums.rows);
  const Nanos bubble_ns = std::llround(sums.bubble_ns / sums.rows);
  Budget budget;
  budget.compute_ns = take(mean.compute_ns);
  budget.exposed_memory_ns = take(mean.exposed_memory_ns);
  budget.exposed_transfer_ns = take(transfer_ns);
  budget.unknown_ns = take(mean.exposed_comm_ns.value_or(0) - transfer_ns - wait_ns);
  budget.host_ns = take(mean.idle_ns);
  budget.bubble_ns = take(bubble_ns);
  budget.imbalance_ns = take(wait_ns - bubble_ns);
  budget.unknown_ns += left_ns;
  return budget;
}

void SteadySums::finish(const IterationClasses& classes, Result& result) const {
  std::vector<Nanos> all;
  std::vector<Nanos> steady;
  for (const Length& length : lengths_) {
    const IterationClass its_class =
        length.is_partial ? IterationClass::kPartial : classes.of(length.index, length.ns);
    result.classes[its_class].iterations += 1;
    result.classes[its_class].ns += length.ns;
    all.push_back(length.ns);
    if (its_class == IterationClass::kSteady) {
      steady.push_back(length.ns);
    }
  }
  result.median_iteration_ns = median(std::move(all));
  if (steady.empty()) {
    return;
  }
  Sums sums = classes.first_settled == 0 ? of_iteration_zero_ : Sums{};
  std::for_each(by_length_.begin(), by_length_.upper_bound(classes.longest_steady_ns),
                [&](const auto& entry) { sums.add(entry.second); });
  const ClassTotal total = result.classes[IterationClass::kSteady];
  const Nanos mean_ns = total.ns / total.iterations;
  // By nearest rank: 95% of the steps take no longer.
  const auto p95 = steady.begin() + (95 * total.iterations + 99) / 100 - 1;
  std::ranges::nth_element(steady, p95);
  const Nanos p95_ns = *p95;
  result.steady = {total.iterations,
                   median(std::move(steady)).value_or(0),
                   mean_ns,
                   p95_ns,
                   budget_of(sums, mean_ns),
                   sums.figures.mean()};
  sums.products.describe(*result.steady);
  result.path = std::move(sums.path);
}

}  // namespace dprof::analysis
