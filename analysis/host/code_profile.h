// Where a rank's time went in its program, from whichever stacks were recorded: samples of Python,
// the Python frames of an imported trace, or failing both, native samples that have lines.
#pragma once

#include <map>
#include <string>

#include "analysis/model/stretches.h"
#include "clocksync/clock_model.h"
#include "trace/run.h"

namespace dprof::analysis {

/// Samples lie at most a second apart. After a longer gap, sampling was off.
constexpr Nanos kLongestSampleNs = 1500 * kMillisecond;

struct StackTime {
  double ns = 0;
  /// How far `ns` may be off by the luck of sampling, squared. 0 for frames that were traced.
  double variance = 0;
  double asleep_ns = 0;
  double in_io_ns = 0;
  double running_ns = 0;

  void add(const StackTime& other, double factor = 1);
};

/// By stack, as `trace/frames.h` lays one out.
using CodeProfile = std::map<std::string, StackTime>;

void add_code_profile(const Process& process, const LocalStretches& within, CodeProfile& profile);
CodeProfile read_code_profile(const Run& run, const clocksync::ClockModel& clocks, Rank rank,
                              const Stretches& within);

}  // namespace dprof::analysis
