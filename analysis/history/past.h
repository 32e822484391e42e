// The part of a run that a report takes from its history, and the rest, which it reads from events.
//
//   iterations   0 ......... 40 [41] 42 ......... 899 | 900 ............ 999
//                |------------ the past --------------|---- the events ----|
//                            an excerpt
//
// The past is what was evicted, or in a quick report nearly all. A run without one is read whole.
#pragma once

#include <functional>

#include "analysis/history/history.h"
#include "analysis/history/summaries.h"
#include "analysis/model/options.h"
#include "analysis/windows/windows.h"
#include "trace/run_directory.h"

namespace dprof::analysis {

/// What a quick report must open of a run directory.
RunPart newest_part_of(const std::filesystem::path& directory);

/// The same of a run that is open, for a view that must keep pace with its job.
Run newest_part_of(Run run);

class Past {
 public:
  /// `run` must outlive it.
  Past(const Run& run, Options options);
  /// For a part of a running job, whose past is left out.
  Past(const Run& run, Scope scope);

  /// The events to read, and how.
  const Run& run() const { return part_ ? *part_ : whole_; }
  const Scope& scope() const { return scope_; }
  bool is_whole_run() const { return !part_; }

  /// `job` is that of the first window that was read from the events.
  void take_rows_of(const Job& job);
  using Visitor = std::function<void(const Iteration&, Nanos bubble_ns)>;
  using JobVisitor = std::function<void(const Job&)>;
  /// The iterations before `scope`, in order. Those of an excerpt are analysed again, and so have
  /// their critical paths. `on_excerpt` may be null.
  void for_each_iteration(const Visitor& visit, const JobVisitor& on_excerpt);

  /// Makes a result of the events, without the user's findings, into one of the whole run.
  void finish(const Windows& windows, int iteration_count, Result& result) const;

 private:
  std::optional<ResumePoint> first_point_after_eviction() const;
  void shorten();
  bool is_unevicted(const ResumePoint& point) const;
  std::vector<Iteration> analyse_excerpt(const ResumePoint& from, AlignedTime until,
                                         const JobVisitor& on_excerpt) const;
  void visit_excerpt(const std::vector<std::pair<Iteration, Nanos>>& summarised,
                     const ResumePoint& before, ResumePoint after, const Visitor& visit,
                     const JobVisitor& on_excerpt);
  HistoryPart sum_of_parts(AlignedTime events_start) const;
  void add_past_findings(HistoryPart whole, IterationRange read, Result& result) const;

  const Run& whole_;
  Options options_;
  std::vector<History> histories_;  ///< Of this attempt. Empty if they are not used.
  clocksync::ClockModel clocks_;
  std::map<std::string, LocalTime> evicted_until_;
  std::vector<std::string> warnings_;

  Scope scope_;
  std::optional<Run> part_;
  HistoryUse use_;
  bool reads_excerpts_ = true;
  bool has_met_damage_ = false;
  std::optional<RowPlaces> places_;
};

}  // namespace dprof::analysis
