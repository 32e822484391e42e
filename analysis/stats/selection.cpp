#include "analysis/stats/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "analysis/model/stretches.h"

namespace dprof::analysis::stats {

void Selection::limit_to_iterations(const Analysis& analysis) {
  analysis_ = &analysis;
  analysis.result.for_each_iteration([&](const Iteration& iteration) {
    extend(chosen_[std::nullopt], iteration.interval);
    row_iterations_ += iteration.rows.size();
    for (const RowIteration& row : iteration.rows) {
      extend(chosen_[analysis.result.rows[row.row].rank], row.interval);
    }
  });
  for (auto& [rank, stretches] : chosen_) {
    stretches = united(std::move(stretches));
  }
}

Selection Selection::of_rank(Rank rank) const {
  Selection narrower = *this;
  narrower.ranks_ = NumberSet::parse(std::to_string(rank.value), "--ranks");
  return narrower;
}

std::vector<const Process*> Selection::processes() const {
  std::vector<const Process*> chosen;
  for (const Process& process : run_->processes) {
    const bool is_traced =
        process.role == ProcessRole::kRank || process.role == ProcessRole::kHelper;
    if (is_traced &&
        (process.rank ? ranks_.contains(process.rank->value) : ranks_.is_everything())) {
      chosen.push_back(&process);
    }
  }
  return chosen;
}

bool Selection::includes(const Process& process, LocalTime time) const {
  if (analysis_ == nullptr) {
    return true;
  }
  const auto stretches =
      chosen_.find(process.role == ProcessRole::kHost ? std::nullopt : process.rank);
  if (stretches == chosen_.end()) {
    return false;
  }
  return covers(stretches->second, analysis_->clocks[process.clock].to_aligned(time));
}

LocalStretches Selection::chosen_stretches(const Process& process) const {
  LocalStretches stretches;
  if (analysis_ == nullptr) {
    extend(stretches, process.extent().value_or(LocalInterval{}));
  } else if (const auto chosen = chosen_.find(process.rank); chosen != chosen_.end()) {
    for (const AlignedInterval interval : chosen->second) {
      extend(stretches, analysis_->clocks[process.clock].to_local(interval));
    }
  }
  return stretches;
}

StringTable scan_events(const Process& process, TableSet tables,
                        const std::function<void(const Batch&)>& visit) {
  Batch batch;
  for (const auto& block : process.blocks) {
    batch.clear_rows();
    if (block->read(batch, tables)) {
      visit(batch);
    } else {
      fmt::print(stderr, "dprof: warning: left out {} events of {} that could not be read\n",
                 block->events(), printable(process.program));
    }
  }
  return std::move(batch.strings);
}

}  // namespace dprof::analysis::stats
