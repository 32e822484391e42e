// The part of a run that a summary or an export covers, and the way to go through its events.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "analysis/model/options.h"
#include "analysis/model/stretches.h"
#include "trace/parallel.h"
#include "trace/run.h"
#include "trace/units.h"

namespace dprof::analysis::stats {

class Selection {
 public:
  /// `comm_pattern` is as in the analysis's options.
  explicit Selection(const Run& run, NumberSet ranks = {}, std::string comm_pattern = {})
      : run_(&run), ranks_(std::move(ranks)), comm_pattern_(std::move(comm_pattern)) {}

  /// Keeps only the events that start within the iterations of `analysis`, which must outlive this.
  void limit_to_iterations(const Analysis& analysis);
  /// How many iterations that is, summed over the rows.
  std::size_t row_iterations() const { return row_iterations_; }
  Selection of_rank(Rank rank) const;

  const Run& run() const { return *run_; }
  const NumberSet& ranks() const { return ranks_; }
  const std::string& comm_pattern() const { return comm_pattern_; }
  /// Null unless iterations were chosen.
  const Analysis* analysis() const { return analysis_; }

  /// The chosen ranks and their helpers. With no choice of ranks, also processes that have none.
  std::vector<const Process*> processes() const;
  /// Whether an event of `process` that starts at `time` is in a chosen iteration.
  bool includes(const Process& process, LocalTime time) const;

  /// All such times, or else the process's whole life.
  LocalStretches chosen_stretches(const Process& process) const;

  /// Calls `add(process, groups)` for each process, in parallel, and merges the groups by key.
  template <class Key, class Group, class Add>
  std::map<Key, Group> gather(Add add) const {
    const std::vector<const Process*> chosen = processes();
    std::map<Key, Group> all;
    std::mutex mutex;
    parallel_for(chosen.size(), [&](std::size_t index) {
      std::map<Key, Group> own;
      add(*chosen[index], own);
      const std::lock_guard lock(mutex);
      for (const auto& [key, group] : own) {
        all[key].merge(group);
      }
    });
    return all;
  }

 private:
  const Run* run_;
  NumberSet ranks_;
  std::string comm_pattern_;
  const Analysis* analysis_ = nullptr;
  /// Disjoint and ascending: for each rank, and for the processes that have none.
  std::map<std::optional<Rank>, std::vector<AlignedInterval>> chosen_;
  std::size_t row_iterations_ = 0;
};

/// Gives `visit` all of the process's events in `tables`, a block at a time and in no order.
/// Returns their texts. A block that cannot be read is left out, with a warning on standard error.
StringTable scan_events(const Process& process, TableSet tables,
                        const std::function<void(const Batch&)>& visit);

}  // namespace dprof::analysis::stats
