// What an aggregator has worked out about one attempt of a job, a part at a time, while it ran.
//
// This is the index, whose size does not grow with the job: the older parts are merged. Beside it
// lie the rows (`summaries.h`), which have each rank's figures for every iteration.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/model/result.h"
#include "analysis/windows/scope.h"
#include "trace/history_files.h"

namespace dprof::analysis {

/// From `start` up to, but without, `end`.
using IterationRange = Interval<int>;

/// The findings with one kind, cause and set of ranks, over several parts.
struct FindingSum {
  Finding wording;            ///< As one of the parts had it, without its iterations.
  IterationRange worded_for;  ///< That part.
  double worded_gain_ns = 0;  ///< Its gain for each iteration that it named.
  double gain_ns = 0;
  double step_gains_ns = 0;  ///< Over the steady iterations, or with the flag also the slow ones.
  bool counts_slow_steps = false;
  std::int64_t iteration_count = 0;
  StretchesOn<int> iterations;  ///< Some in the middle may be left out.
};

/// One part of the run, or several that were merged.
struct HistoryPart {
  IterationRange iterations;
  AlignedInterval interval;
  double events = 0;
  std::int64_t rows = 0;
  std::uint64_t rows_start = 0;  ///< Offsets in the file of rows.
  std::uint64_t rows_end = 0;
  Judged judged;
  Judged all_steps;  ///< For findings with Finding::covers_all_steps.
  std::vector<FindingSum> findings;
  std::vector<BlindSpot> losses;  ///< The first of each kind.

  double work() const { return events + kWorkOfIteration * static_cast<double>(rows); }
};

/// Some iterations whose events are spared from eviction.
struct Excerpt {
  enum class Kind : std::uint8_t {
    kTypical,
    kSlow,
    kEnding,  ///< Of an attempt that was restarted.
  };

  Kind kind = Kind::kTypical;
  int number = 0;  ///< Names its file.
  IterationRange iterations;
  double interest = 0;  ///< Orders those of one kind. Typical ones have none.
  std::map<std::string, LocalInterval> by_clock;  ///< The events that it needs.
};

/// The event segments that lie wholly before the last part, which a quick report need not open.
struct CoveredSegments {
  std::map<std::string, std::string> newest_by_writer;
  std::int64_t events = 0;  ///< In those that are not evicted.

  void add(const std::filesystem::path& segment);
  bool contains(const std::filesystem::path& segment) const;
};

struct History {
  HistoryFiles files;
  int attempt = 0;
  std::string clock{};            ///< Its aligned times are on this one.
  std::string iteration_range{};  ///< --iteration
  std::string iteration_source{};
  bool is_complete = false;  ///< It reaches the end of the attempt.

  std::vector<HistoryPart> parts{};
  ResumePoint before_last{};  ///< Where the last part began.
  ResumePoint next{};
  AlignedTime counted_until{};  ///< The end of its last iteration.
  EarlierSurvey survey{};

  std::vector<Excerpt> excerpts{};  ///< In order of time.
  int excerpts_made = 0;
  /// By clock: no event of a rank that ends later was evicted, unless the job was idle then.
  std::map<std::string, LocalTime> evicted_until{};
  CoveredSegments covered{};

  std::uint64_t rows_end() const { return parts.empty() ? 0 : parts.back().rows_end; }
  /// Merges older ones as need be.
  void add(HistoryPart part);
  /// How much work its next part should be.
  double work_of_next_part() const;
};

std::string to_index(const History& history);
/// Those of the run's that can be read, by attempt. Each of the others adds a warning.
std::vector<History> histories_of(const std::vector<StoredHistory>& stored,
                                  std::vector<std::string>& warnings);

}  // namespace dprof::analysis
