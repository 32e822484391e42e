// Keeps the events of the most useful iterations when the rest are evicted: slow ones, the last
// seconds of a failed attempt, and a typical one from each part of the history.
//
// The history chooses these excerpts. The black box copies their chunks out of a segment before it
// is deleted, and drops whole excerpts when they outgrow their room.
#pragma once

#include <map>

#include "aggregator/live/history_keeper.h"

namespace dprof::aggregator {

class BlackBox {
 public:
  explicit BlackBox(HistoryKeeper& keeper) : keeper_(keeper) {}

  /// Copies a chunk into each excerpt that needs it. One that outgrows `room_bytes` by itself, or
  /// that the disk refuses, is dropped.
  void spare(const ChunkHeader& header, std::string_view chunk, std::int64_t room_bytes);
  /// Drops excerpts until the rest fit. Each time, the kind that takes most gives way.
  void fit(std::int64_t room_bytes);

 private:
  HistoryKeeper& keeper_;
};

}  // namespace dprof::aggregator
