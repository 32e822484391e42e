// How much is recorded at each moment, as set by time and by `dprof start` and `dprof stop`.
// It holds for all processes below a wrapper, and reads no clock of its own.
#pragma once

#include <deque>
#include <optional>

#include "launch/wrap/capture/options.h"
#include "trace/facts.h"
#include "transport/job.h"

namespace dprof::launch {

class CaptureSchedule {
 public:
  /// In sample mode the job's first wrapper sets the pace, so that windows coincide on all ranks.
  /// The others open one by themselves only if its word is overdue.
  CaptureSchedule(const CaptureOptions& options, LocalTime start, bool sets_pace);

  void obey(transport::CaptureCommand command, LocalTime now);
  /// Tells of a finished step. In sample mode a slow one opens a window.
  void note_step(Nanos length, LocalTime now);

  /// `now` never decreases.
  CaptureLevel level(LocalTime now);
  /// Whether the capture ran for the whole of its --duration.
  bool has_expired(LocalTime now) const;
  /// Whether, since the last call, it opened a window that the other wrappers should open too.
  bool take_announcement();

 private:
  void open_window(LocalTime now);
  Nanos median_step() const;

  CaptureOptions options_;
  bool sets_pace_;
  std::optional<LocalTime> opens_;  ///< Null while stopped.
  bool was_started_by_user_ = false;

  LocalTime next_window_;
  LocalTime window_end_ = LocalTime::min();
  LocalTime slow_steps_count_from_ = LocalTime::min();
  bool has_announcement_ = false;
  std::deque<Nanos> steps_;
};

}  // namespace dprof::launch
