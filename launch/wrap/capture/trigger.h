// Finds the capture windows that -c or --iterations asks for, in one process's own rows.
//
// The process records in full while it waits for its trigger, and the wrapper keeps only what falls
// inside a window. So a window begins and ends exactly with its range, however fast the steps are.
#pragma once

#include <string>
#include <vector>

#include "launch/wrap/capture/options.h"
#include "launch/wrap/capture/step_finder.h"

namespace dprof::launch {

class CaptureTrigger {
 public:
  explicit CaptureTrigger(const CaptureOptions& options);

  void observe(const Batch& rows, const OpenRanges& open, LocalTime now, bool is_last);

  /// In order. The last ends at `LocalTime::max()` while it is open.
  const std::vector<LocalInterval>& windows() const { return windows_; }
  /// When the last window that was asked for ended, once it has.
  std::optional<LocalTime> finished_at() const;
  /// A window that is found later will not start before this.
  LocalTime settled_until(LocalTime now) const;
  /// For --iterations: the range that is counted; "" until there is one.
  std::string step_name() const { return steps_.chosen(); }

 private:
  std::vector<LocalInterval> named_ranges(const Batch& rows, const OpenRanges& open) const;
  void note_profiler_calls(const Batch& rows);
  void note(LocalInterval occurrence);
  void close_window(LocalTime end);

  CaptureOptions options_;
  StepFinder steps_;
  std::int64_t occurrences_ = 0;
  LocalInterval latest_{LocalTime::min(), LocalTime::min()};
  std::vector<LocalInterval> windows_;
};

/// Why no window opened, for a run in which none did.
std::string describe_missing_trigger(const CaptureOptions& options);

}  // namespace dprof::launch
