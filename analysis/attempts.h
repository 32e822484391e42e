// What became of each attempt of a job that was restarted: who failed first, and what that cost.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/model/options.h"
#include "trace/run.h"

namespace dprof::analysis {

/// The first rank of an attempt to end badly. The launcher then ends the others.
struct Failure {
  Rank rank;
  std::string host;
  std::optional<Ending> ending;  ///< Null if its recording just stops, as when its host goes down.
  /// The one after the last that it finished. Null if it was not captured throughout, or if the job
  /// has no iterations.
  std::optional<int> iteration;
  std::optional<MemoryError> out_of_memory{};  ///< The error that it did not get past.
};

enum class AttemptOutcome : std::uint8_t {
  kFinished,  ///< Every rank exited with status 0.
  kFailed,
  kStopped,     ///< Its launcher ended its ranks, as Ray does, and none was seen to fail.
  kUnfinished,  ///< It still runs, or was cut off.
};

struct AttemptSummary {
  int number = 0;
  bool is_shown = false;  ///< The rest of the report is about this one.
  AttemptOutcome outcome = AttemptOutcome::kUnfinished;
  std::size_t ranks = 0;
  std::size_t iterations = 0;
  Nanos duration_ns = 0;  ///< From when its first process was seen.
  std::optional<Failure> failure;
  /// From the end of the failed rank's last iteration to the start of the next attempt's first.
  /// Iterations that are then repeated from a checkpoint are not in it.
  std::optional<Nanos> lost_ns;
};

/// Empty unless the job has several attempts. It reads the events of all of them.
std::vector<AttemptSummary> summarise_attempts(const Run& run, const Options& options);

}  // namespace dprof::analysis
