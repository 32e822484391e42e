// A timeline as a Perfetto trace: a process for each rank, with times counted from the run's start.
#pragma once

#include <iosfwd>

#include "report/timeline/timeline.h"

namespace dprof::report {

struct PerfettoChoice {
  NumberSet ranks;
  /// Narrows the timeline's chosen iterations. A slice that touches it is written whole.
  AlignedInterval within = AlignedInterval::everything();
};

struct PerfettoCounts {
  std::size_t slices = 0;
  std::size_t unreadable_events = 0;
};

/// Streams one group after another, so memory does not grow with the run. Stops if `out` fails.
PerfettoCounts write_perfetto(const Timeline& timeline, const PerfettoChoice& choice,
                              std::ostream& out);

}  // namespace dprof::report
