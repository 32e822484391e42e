// A run as a sequence of windows, of which one is judged at a time. A window keeps no state but
// its plan, so any of them can be read again with the same result.
#pragma once

#include <future>
#include <memory>

#include "analysis/windows/window.h"

namespace dprof::analysis {

class Windows {
 public:
  /// For a run of several windows, this surveys the ranks and aligns the clocks, so that all
  /// windows agree on them. `run` and `reader` must outlive it.
  Windows(const Run& run, Options options, RankReader& reader, bool is_thorough, Scope scope = {});

  /// Cuts one more. Null after the last. This and `at` end the life of the window before.
  const Window* next();
  /// The newest one, or after the last one any.
  const Window& at(std::size_t number);

  std::size_t size() const { return plans_.size(); }
  const Run& run() const { return run_; }
  std::size_t number_in_memory() const { return number_; }

  // For going on after the last one.
  const Cutter& cutter() const { return cutter_; }
  EarlierSurvey survey() const;

  /// Joins the ranks, each as it was in a window of its own.
  Job join_across(const std::vector<std::size_t>& window_of_rank);

 private:
  using Reduced = std::pair<WindowPlan, std::vector<ReducedRank>>;

  void agree_on_cadence();
  void keep_to_earlier_survey();
  void await_all_ranks();
  void align_clocks();
  bool has_aligned_clocks() const;
  /// Reduces the ranks, with the iterations of the lender if they need one.
  std::vector<ReducedRank> reduce(const WindowPlan& plan);
  void begin_reducing();

  const Run& run_;
  Options options_;
  RankReader& reader_;
  Scope scope_;
  clocksync::ClockModel clocks_;
  std::map<std::string, std::int64_t> clock_quality_;
  Cutter cutter_;
  std::vector<RankSurvey> surveys_;
  std::optional<std::size_t> lender_;  ///< See `find_lender`. Only with surveys.

  std::vector<WindowPlan> plans_;
  std::optional<Window> window_;
  std::size_t number_ = 0;
  /// The ranks of the next window are reduced while this one is judged, which few threads can
  /// share.
  std::future<Reduced> next_;
};

}  // namespace dprof::analysis
