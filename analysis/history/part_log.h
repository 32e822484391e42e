// Gathers what the analysis of one part of a running job adds to its history.
#pragma once

#include "analysis/history/history.h"
#include "analysis/windows/windows.h"

namespace dprof::analysis {

class PartLog {
 public:
  explicit PartLog(bool is_shard) : is_shard_(is_shard) {}

  /// Forgets the windows so far, for another try.
  void restart() { *this = PartLog(is_shard_); }
  void add(const Window& window);
  void finish(const Windows& windows);

  int iteration_count() const { return static_cast<int>(iterations_.size()); }
  double events() const { return events_; }
  AlignedTime until() const { return until_; }
  const EarlierSurvey& survey() const { return survey_; }

  /// Writes its rows, and adds the rest to the index in memory. `result` need only have a sample of
  /// the iterations. Throws std::system_error, and then leaves `history` as it was.
  void add_to(History& history, const Run& run, const Analysis& analysis) const;

 private:
  /// When an iteration ended on the host that was first, and on the host or GPU that was last.
  struct Ends {
    AlignedTime earliest = AlignedTime::max();
    AlignedTime latest = AlignedTime::min();
  };

  AlignedInterval events_of(IterationRange range) const;
  std::vector<Excerpt> choose_excerpts(const Result& result) const;

  bool is_shard_;
  int first_iteration_ = 0;
  AlignedTime read_from_ = AlignedTime::max();
  AlignedTime core_from_ = AlignedTime::max();
  std::vector<Ends> iterations_;
  std::vector<Batch> blocks_;

  AlignedTime until_;
  double events_ = 0;
  ResumePoint next_;
  EarlierSurvey survey_;
};

}  // namespace dprof::analysis
