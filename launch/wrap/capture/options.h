// When to record: the options that open and close a capture.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "launch/cli/command.h"
#include "trace/types.h"

namespace dprof::launch {

/// What in the application opens and closes a capture.
enum class Trigger : std::uint8_t { kNone, kProfilerApi, kNvtxRange, kIterations };

constexpr std::int64_t kEndless = std::numeric_limits<std::int64_t>::max();

struct CaptureOptions {
  Nanos delay_ns = 0;
  std::optional<Nanos> duration_ns;
  bool start_later = false;

  bool sample_mode = false;
  Nanos detail_period_ns = 0;
  Nanos detail_length_ns = 0;

  Trigger trigger = Trigger::kNone;
  std::string range_name;
  std::optional<std::string> range_domain;  ///< Null for any domain.
  bool ignores_range_end = false;
  std::int64_t most_ranges = 1;
  bool last_range_shuts_down = true;  ///< Whether --kill applies when the last range ends.

  std::string iteration_name;  ///< "" to find the range that marks iterations.
  std::int64_t first_iteration = 0;
  std::int64_t last_iteration = kEndless;

  int kill_signal = 0;
};

std::vector<Option> capture_flags();
/// Throws UsageError.
CaptureOptions capture_options(const Arguments& arguments);

}  // namespace dprof::launch
