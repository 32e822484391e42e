// Keeps the events of one process that belong to its capture windows.
//
// Host events belong to the window in which they start. GPU work belongs to the window in which it
// was launched, and an MPI completion to that of its operation. Since a window comes to light after
// it has begun, other events are held back for a while before they are dropped.
#pragma once

#include <unordered_set>
#include <vector>

#include "trace/batch.h"

namespace dprof::launch {

class WindowFilter {
 public:
  /// Leaves in `rows` the facts, the heartbeats, and the events of `windows`, held ones included,
  /// and adds a CaptureChange for each new edge. Held events from before `settled` are dropped.
  /// Texts stay in `rows`, which may lose them only through `forget_texts`.
  void apply(Batch& rows, const std::vector<LocalInterval>& windows, LocalTime settled);
  /// Sooner or later removes those that no held row names.
  void forget_texts(StringTable& texts);

 private:
  /// CUDA numbers its calls in order, so a window's launches are a span of correlations.
  struct Launches {
    Correlation first = ~Correlation{0};
    Correlation last = 0;
  };

  void note_launches(const std::vector<LocalInterval>& windows);
  bool was_launched_inside(Correlation correlation) const;
  void release_mpi(Batch& rows, const std::vector<LocalInterval>& windows);
  void mark_edges(Batch& rows, const std::vector<LocalInterval>& windows);

  Batch held_;
  std::vector<Launches> launches_;  ///< One for each window.
  std::unordered_set<std::uint64_t> unfinished_operations_;
  std::size_t marked_edges_ = 0;
  std::size_t needed_texts_ = 0;
  LocalTime dropped_until_ = LocalTime::min();  ///< The latest start of a dropped event.
};

}  // namespace dprof::launch
