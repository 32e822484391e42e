// Keeps a run directory under a size, by evicting events that the history already covers.
//
// A reader may open the run, or the aggregator may be killed, at any moment. So the order matters:
// write the history, then the count of evicted events, then the excerpts, and only then delete
// segments.
#pragma once

#include <deque>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "aggregator/live/black_box.h"
#include "aggregator/live/pace.h"

namespace dprof::aggregator {

class SizeLimit {
 public:
  /// Event segments that are in the directory already count as closed.
  SizeLimit(std::filesystem::path directory, std::optional<std::int64_t> max_bytes,
            analysis::Options options);

  std::size_t segment_bytes() const;
  std::int64_t stored_bytes() const { return stored_bytes_; }
  bool has_evicted() const { return has_evicted_; }
  const std::vector<analysis::History>& histories() const { return keeper_.histories(); }

  /// Takes over the newly closed segments, extends the history if that is due, and evicts as much
  /// as the limit requires. Returns what the user should be told.
  std::vector<std::string> enforce(const JobState& state, bool is_stuck = false);

 private:
  void extend_history_if_due(const JobState& state);
  // These move segments from `closed_` to `leaving`. The first returns the excess that is left.
  std::int64_t choose_idle(std::int64_t excess, bool is_stuck, std::vector<ClosedSegment>& leaving);
  void choose_oldest(std::int64_t excess, const JobState& state,
                     std::vector<ClosedSegment>& leaving);
  void evict(const std::vector<ClosedSegment>& leaving);
  void record_eviction(std::int64_t events);
  std::int64_t room_for_excerpts() const;
  std::int64_t excerpt_bytes() const;

  std::filesystem::path directory_;
  std::int64_t stored_bytes_;
  std::int64_t max_bytes_;
  std::vector<std::filesystem::path> unread_;  ///< Closed, and still to be put in `closed_`.
  std::deque<ClosedSegment> closed_;
  std::int64_t growth_bytes_ = 0;  ///< The most that recently arrived between two calls.

  HistoryKeeper keeper_;
  BlackBox black_box_{keeper_};
  Pace history_pace_{std::chrono::milliseconds(400), 2};
  std::uint64_t next_look_bytes_;  ///< No part can be due before so much is written.

  /// A chunk that was sent again is stored twice, in segments that are close.
  std::set<std::pair<ProcessId, std::uint64_t>> last_evicted_;
  ChunkEncoder encoder_;
  SegmentWriter records_;
  bool has_evicted_ = false;
  bool has_overflowed_ = false;
};

}  // namespace dprof::aggregator
