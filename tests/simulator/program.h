// What each simulated rank does in an iteration.
#pragma once

#include <string_view>
#include <vector>

#include "tests/simulator/simulator.h"

namespace dprof::simulator {

enum class Action : std::uint8_t {
  kPush,
  kPop,
  kLoad,
  kKernel,
  kCopy,
  kAllocate,
  kCommunicate,  ///< On the group's stream, once the compute stream has got this far.
  kJoin,         ///< The compute stream waits for the group's stream.
  kSync,
};

enum class Axis : std::uint8_t { kData, kTensor, kPipeline };

struct Instruction {
  Action action = Action::kKernel;
  std::string_view name;
  Nanos ns = 0;
  std::int64_t bytes = 0;
  std::uint32_t blocks = 2112;
  bool pageable = false;
  Axis axis = Axis::kData;
  Function function = Function::kUnknown;
  int peer = kUnknown;
};

/// A rank's place along one axis of the job.
struct Place {
  CommunicatorId communicator;
  int position = 0;
  int size = 1;
};

Place place_of(const JobPlan& plan, int rank, Axis axis);
std::vector<Instruction> program_of(const JobPlan& plan, int stage);

}  // namespace dprof::simulator
