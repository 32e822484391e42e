// Infers when a host waited for Gloo.
//
// Gloo communicates on threads of its own, and nothing records the caller's wait for them. So the
// host is taken to have waited from its last sign of life, which may be the operation's start, to
// the operation's end. It did not wait if it was then at work in something that it had begun since.
#pragma once

#include <set>
#include <unordered_map>
#include <vector>

#include "trace/batch.h"

namespace dprof::analysis {

struct GlooWait {
  LocalInterval interval;  ///< Ends as the operation does. Empty if the host was at work.
  std::uint64_t operation = 0;
  Function function = Function::kUnknown;
};

/// For one process, whose batches come in order.
class GlooWaits {
 public:
  /// One for each operation of Gloo's that ends in the batch. They ascend and do not overlap.
  std::vector<GlooWait> add(const Batch& batch);

 private:
  /// The host's ranges and calls, and the starts of the operations, by start.
  std::vector<LocalInterval> signs_in(const Batch& batch) const;

  std::unordered_map<std::uint64_t, std::pair<LocalTime, Function>> in_flight_;
  std::set<ThreadId> workers_;
  std::vector<LocalInterval> open_;
  LocalTime last_sign_ = LocalTime::min();
};

}  // namespace dprof::analysis
