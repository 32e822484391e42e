#include "analysis/tables/selection.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/tables/iteration_table.h"
#include "trace/errors.h"

namespace dprof::analysis {

Selection::Selection(const Job& job, NumberSet ranks, NumberSet iterations)
    : ranks_(std::move(ranks)), iterations_(std::move(iterations)) {
  RowIndex chosen = 0;
  std::vector<Rank> present;
  for (const RankSummary& rank : job.ranks) {
    present.push_back(rank.rank);
    for (std::size_t row = 0; row < rank.rows.size(); ++row) {
      narrowed_rows_.push_back(ranks_.contains(rank.rank.value) ? chosen++ : kNoIndex);
    }
  }
  if (chosen == 0) {
    throw UsageError(fmt::format("--ranks: names none of this run's ranks, which are {}",
                                 format_ranks(present)));
  }
}

void Selection::check_iterations(int count) const {
  int first = 0;
  while (first < count && !iterations_.contains(first)) {
    ++first;
  }
  if (first == count && !iterations_.is_everything()) {
    throw UsageError(
        count == 0
            ? "--iterations: no iterations were found; name their range with --iteration"
            : fmt::format("--iterations: names none of this run's iterations, which are 0-{}",
                          count - 1));
  }
}

bool Selection::contains(const Job& job, CallRef member) const {
  const RankSummary& rank = job.ranks[member.rank];
  if (narrowed_rows_[job.first_row[member.rank]] == kNoIndex) {
    return false;
  }
  if (iterations_.is_everything()) {
    return true;
  }
  const HostIteration* iteration = rank.iteration_at(job.call(member).time);
  return iteration != nullptr && iterations_.contains(iteration->index);
}

// A finding about another rank stays: it is the answer to why the chosen ones wait.
bool Selection::concerns(const Finding& finding) const {
  const bool affects_all = finding.kind == "hang" || finding.kind == "stall" ||
                           finding.kind == "mismatch" || finding.kind == "straggler" ||
                           finding.kind == "out_of_memory";
  const bool on_rank =
      affects_all || finding.ranks.empty() ||
      std::ranges::any_of(finding.ranks, [&](Rank rank) { return ranks_.contains(rank.value); });
  return on_rank && (finding.iterations.empty() ||
                     std::ranges::any_of(finding.iterations,
                                         [&](int index) { return iterations_.contains(index); }));
}

void Selection::visit(std::span<const Iteration> iterations,
                      const IterationVisitor& visitor) const {
  for (const Iteration& whole : iterations) {
    if (!iterations_.contains(whole.index)) {
      continue;
    }
    if (ranks_.is_everything()) {
      visitor(whole);
      continue;
    }
    Iteration iteration = whole;
    for (RowIteration& row : iteration.rows) {
      row.row = narrowed(row.row);
    }
    std::erase_if(iteration.rows, [](const RowIteration& row) { return row.row == kNoIndex; });
    average_rows(iteration);
    if (!iteration.rows.empty()) {
      visitor(iteration);
    }
  }
}

void Selection::narrow(Result& result) const {
  std::erase_if(result.rows, [&](const Row& row) { return !ranks_.contains(row.rank.value); });

  for (WaitEdge& edge : result.waits) {
    const RowIndex awaited = narrowed(edge.awaited.value_or(0));
    edge.waiter = narrowed(edge.waiter);
    edge.awaited = awaited == kNoIndex ? std::nullopt : std::optional(awaited);
  }
  std::erase_if(result.waits, [](const WaitEdge& edge) { return edge.waiter == kNoIndex; });
  const auto is_left_out = [&](const auto& each) { return !ranks_.contains(each.rank.value); };
  std::erase_if(result.memory.devices, is_left_out);
  std::erase_if(result.memory.errors, is_left_out);
  std::erase_if(result.findings, [&](const Finding& finding) { return !concerns(finding); });
}

}  // namespace dprof::analysis
