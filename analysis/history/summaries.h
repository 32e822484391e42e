// A history's rows: each rank's figures for every iteration, and enough to resume after any of
// them.
//
// They are stored in blocks of whole iterations. A block has each row's summaries in turn, since
// those compress best, and ends with one summary without a rank for each of its iterations.
#pragma once

#include <unordered_map>

#include "analysis/history/history.h"
#include "analysis/windows/window.h"

namespace dprof::analysis {

/// The blocks for the iterations that a window counts. A shard sees only some members of each
/// collective, and so cannot tell waiting from transfer.
std::vector<Batch> summarise(const Window& window, bool is_shard);

struct SummarisedIteration {
  int index = 0;
  std::string name;
  AlignedInterval interval;
  bool is_partial = false;
  Nanos bubble_ns = 0;
  std::vector<IterationSummary> rows;
};

/// Reads the iterations of one attempt in order, and joins those of its shards.
class SummaryReader {
 public:
  /// It starts with the part that holds the iteration `first`. Its arguments must outlive it.
  SummaryReader(const std::vector<History>& histories, const clocksync::ClockModel& clocks,
                int first);

  /// Valid until the next call. Null after the last.
  const SummarisedIteration* next();
  bool has_met_damage() const { return has_met_damage_; }

 private:
  struct Cursor {
    const History* history = nullptr;
    const clocksync::ClockFit* clock = nullptr;
    std::size_t part = 0;
    std::uint64_t offset = 0;
    std::vector<SummarisedIteration> block;
    std::size_t place = 0;
  };

  /// False at its end.
  bool fill(Cursor& cursor);

  std::vector<Cursor> cursors_;
  bool has_met_damage_ = false;
};

/// Where to resume after the iterations that it has been given, once there are two.
class ResumeTracker {
 public:
  void add(const SummarisedIteration& iteration);
  ResumePoint point() const;

 private:
  struct Seen {
    RankResume resume;
    int iteration = kUnknown;
  };

  std::map<Rank, Seen> ranks_;
  int next_ = 0;
};

/// Turns summaries into iterations with the rows of a job.
class RowPlaces {
 public:
  explicit RowPlaces(const Job& job);
  void fill(const SummarisedIteration& summary, Iteration& iteration) const;

 private:
  struct Place {
    RowIndex first_row = 0;
    std::vector<DeviceIndex> devices;
    std::uint32_t fit = 0;
  };

  std::unordered_map<Rank, Place> places_;
  std::vector<clocksync::ClockFit> fits_;
};

}  // namespace dprof::analysis
