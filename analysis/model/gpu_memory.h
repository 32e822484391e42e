// What the ranks' allocators held on their GPUs, from the run's memory readings.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/facts.h"

namespace dprof::analysis {

/// In one iteration, as the host ran it. All are kUnknown if it has no reading.
struct MemoryUse {
  std::int64_t allocated_bytes = kUnknown;  ///< At its end.
  std::int64_t peak_bytes = kUnknown;
  std::int64_t reserved_bytes = kUnknown;  ///< The most.
};

/// Where in the job memory was allocated. What is not known is "" or null.
struct MemoryPlace {
  std::optional<int> iteration;
  std::string phase;
  std::string module;
  std::string operator_name;
  std::string shapes;
  /// The module and the operator are those at this phase's peak in a step that recorded them.
  bool is_inferred = false;
};

/// Some iterations in a row.
struct MemoryBin {
  int first_iteration = 0;
  int floor_iteration = 0;       ///< The first that ended with...
  std::int64_t floor_bytes = 0;  ///< ...the least allocated.
  std::int64_t peak_bytes = 0;
  std::int64_t reserved_bytes = 0;
};

/// Memory that keeps rising, and is not given back.
struct MemoryGrowth {
  int from_iteration = 0;
  int to_iteration = 0;
  std::int64_t from_bytes = 0;
  std::int64_t to_bytes = 0;
  std::int64_t bytes_per_step = 0;
  /// After the last iteration, until the peak reaches the capacity. Null if that is not known.
  std::optional<std::int64_t> steps_left;
};

struct DeviceMemory {
  Rank rank;
  DeviceIndex device = 0;
  std::int64_t peak_bytes = 0;      ///< Since the process began.
  std::int64_t reserved_bytes = 0;  ///< The most.
  std::optional<std::int64_t> capacity_bytes;
  std::optional<std::int64_t> device_bytes;
  MemoryPlace peak;
  std::map<std::string, std::int64_t> peak_by_phase;
  std::vector<MemoryBin> course;  ///< A few dozen, which cover its iterations in order.
  std::optional<MemoryGrowth> growth;
  bool is_uneven = false;  ///< Its peak is well above the median.
};

enum class ErrorOutcome : std::uint8_t {
  kFatal,       ///< The rank did no more work, and failed.
  kCaught,      ///< It went on, or ended well.
  kUnresolved,  ///< It did no more work, and how it ended is not known.
};

constexpr std::string_view name_of(ErrorOutcome outcome) {
  return outcome == ErrorOutcome::kFatal    ? "fatal"
         : outcome == ErrorOutcome::kCaught ? "caught"
                                            : "unresolved";
}

/// The latest of a device's out-of-memory errors with one line and one outcome.
struct MemoryError {
  Rank rank;
  DeviceIndex device = 0;
  AlignedTime time;
  std::int64_t count = 1;
  ErrorOutcome outcome = ErrorOutcome::kCaught;
  std::optional<Ending> ending;
  std::int64_t requested_bytes = 0;
  std::int64_t allocated_bytes = 0;
  std::int64_t reserved_bytes = 0;
  std::optional<std::int64_t> capacity_bytes;
  /// What was allocated when the iteration before it ended.
  std::optional<std::int64_t> carried_bytes;
  /// "parameters", "gradients", "optimizer_state" and "other", which sum to `allocated_bytes`.
  /// Empty if they were not counted.
  std::map<std::string, std::int64_t> holders;
  MemoryPlace place;
  std::string stack;
  /// The user's innermost frame of that.
  std::string file;
  std::optional<int> line;
  std::string function;
};

struct GpuMemory {
  std::vector<DeviceMemory> devices;  ///< By rank and device.
  std::optional<std::int64_t> median_peak_bytes;
  std::vector<MemoryError> errors;  ///< In order of time.
};

}  // namespace dprof::analysis
