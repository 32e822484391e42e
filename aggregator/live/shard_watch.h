// Lets the first of several aggregators watch the whole job for hangs.
//
// A shard sees only some members of a communicator, and would take the others for absent. So a
// shard whose ranks have stopped communicating sends their last events to the first. That one looks
// for a hang once it has every rank. While the job moves, nothing is sent.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trace/run.h"

namespace dprof::aggregator {

/// Whether no rank has begun an operation in its last `length`.
bool stands_still(const Run& run, Nanos length);

/// The run as chunks, in groups that each fit a message and hold whole processes.
std::vector<std::vector<std::string>> pack_standstill(const Run& run);

class OtherShards {
 public:
  /// Replaces what it had of the processes in these groups.
  void add(const std::vector<std::vector<std::string>>& groups);
  /// With the processes that it has lately heard of. Null unless that makes all of the job's ranks.
  std::optional<Run> join(Run own);

 private:
  using Clock = std::chrono::steady_clock;

  struct Heard {
    Clock::time_point at;
    std::vector<std::string> chunks;
  };

  std::map<ProcessId, Heard> processes_;
};

}  // namespace dprof::aggregator
