// Infers when a host waited for Gloo.
//
// Gloo communicates on threads of its own, and nothing records the caller's wait for them. So the
// host is taken to have waited during the silence in which an operation ends. A silence is a time
// in which no range or call begins or ends, and none is open that began after the last operation
// did.
//
// Gloo wakes the caller before it records the end, which on busy cores can come milliseconds later.
// So an earlier silence is used instead if it is longer than everything after it.
#pragma once

#include <set>
#include <unordered_map>
#include <vector>

#include "trace/batch.h"

namespace dprof::analysis {

struct GlooWait {
  LocalInterval interval;  ///< Empty, at the operation's end, if the host was at work.
  std::uint64_t operation = 0;
  Function function = Function::kUnknown;
};

/// For one process, whose batches come in order.
class GlooWaits {
 public:
  /// One for each operation of Gloo's that ends in the batch. They ascend and do not overlap.
  std::vector<GlooWait> add(const Batch& batch);

 private:
  struct Sign {
    LocalInterval interval;
    bool starts_operation = false;
  };

  /// The host's ranges and calls, and the starts of the operations, by start.
  std::vector<Sign> signs_in(const Batch& batch) const;
  void add(const Sign& sign);
  /// Ends the ranges and calls that are over by `time`, and then the silence.
  void advance(LocalTime time);
  void end_silence(LocalTime time);

  std::unordered_map<std::uint64_t, Function> in_flight_;
  std::set<ThreadId> workers_;
  // These are since the last operation began.
  std::multiset<LocalTime> open_until_;
  LocalTime last_sign_ = LocalTime::max();
  LocalInterval silence_;  ///< The latest one that was longer than what has followed it.
};

}  // namespace dprof::analysis
