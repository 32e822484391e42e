// Analyses a running job a part at a time, and keeps the results as the run's history. Whatever the
// history covers can then be evicted, and the closing report need not read it again.
#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <vector>

#include "aggregator/live/closed_segment.h"
#include "aggregator/observer.h"
#include "analysis/history/history.h"
#include "analysis/model/options.h"
#include "trace/run_directory.h"

namespace dprof::aggregator {

class HistoryKeeper {
 public:
  /// It goes on with the histories that the directory has.
  HistoryKeeper(std::filesystem::path directory, analysis::Options options);

  enum class Need : std::uint8_t {
    kWhenDue,  ///< Only if a whole part has come from all ranks.
    kNow,      ///< Of whatever has come, to make room.
  };
  /// Adds a part, in memory and to the rows. False if there is none to add.
  bool extend(Need need, const JobState& state);
  /// Writes the indexes that have changed. `closed` are the segments that are to stay.
  void save(const std::deque<ClosedSegment>& closed);

  /// Whether the history needs none of its events any more.
  bool covers(const ClosedSegment& segment) const;
  /// For a segment that it covers, before that is removed.
  void note_eviction(const ClosedSegment& segment);

  /// By attempt. The black box drops excerpts from them.
  std::vector<analysis::History>& histories() { return histories_; }
  const std::vector<analysis::History>& histories() const { return histories_; }

  struct Source {
    std::string clock;
    std::optional<int> attempt;  ///< Null for a process without a rank.
  };
  /// Null for a process that it has not met.
  const Source* source_of(ProcessId process) const;

 private:
  bool follows(const std::filesystem::path& segment) const;
  void note_sources(const Run& run);
  analysis::History& history_of(int attempt);
  bool add_part(const Run& run, analysis::History& history, const analysis::Scope& scope,
                const JobState& state);
  bool starts_again(analysis::History& history, const std::string& source,
                    const analysis::EarlierSurvey& survey);
  /// By attempt and clock: no event that ends earlier is needed from `point` on.
  using Needed = std::map<std::pair<int, std::string>, LocalTime>;
  Needed needed_from(analysis::ResumePoint analysis::History::*point) const;
  bool lies_before(const ClosedSegment& segment, const Needed& needed) const;

  std::filesystem::path directory_;
  analysis::Options options_;
  std::vector<analysis::History> histories_;
  std::map<int, std::string> saved_;  ///< Each attempt's index, as it is on disk.
  analysis::CoveredSegments covered_;
  RunFollower follower_;
  std::map<ProcessId, Source> sources_;
  std::map<std::pair<int, Rank>, std::string> clocks_;  ///< By attempt and rank.
  Needed needed_;
  double events_at_refusal_ = 0;  ///< Those that had come when a part last had too few iterations.
  int restarts_ = 0;
};

}  // namespace dprof::aggregator
