#include "launch/wrap/capture/schedule.h"

#include <algorithm>
#include <utility>

namespace dprof::launch {
namespace {

/// Enough for a steady median, and few enough to follow a job that changes pace.
constexpr std::size_t kRememberedSteps = 32;
/// The first steps warm up, so they say little of what is normal.
constexpr std::size_t kStepsBeforeJudging = 8;
/// Healthy steps differ by a few percent, and short ones by a time slice of the scheduler.
constexpr double kSlowStepRatio = 1.25;
constexpr Nanos kSlowStepExcess = 5 * kMillisecond;
/// A window's edges cut two steps, and the third is whole.
constexpr int kStepsInWindow = 3;
/// Wrappers do not start at the same moment, and the first one's word takes time to arrive.
constexpr Nanos kOverdueAfter = 5 * kSecond;

}  // namespace

CaptureSchedule::CaptureSchedule(const CaptureOptions& options, LocalTime start, bool sets_pace)
    : options_(options),
      sets_pace_(sets_pace),
      next_window_(start + options.delay_ns + options.detail_period_ns) {
  if (!options.start_later) {
    opens_ = start + options.delay_ns;
  }
}

void CaptureSchedule::obey(transport::CaptureCommand command, LocalTime now) {
  switch (command) {
    case transport::CaptureCommand::kStart:
      opens_ = now;
      was_started_by_user_ = true;
      break;
    case transport::CaptureCommand::kStop:
      was_started_by_user_ = false;
      window_end_ = now;
      if (!options_.sample_mode) {
        opens_.reset();
      }
      break;
    case transport::CaptureCommand::kDetail:
      open_window(now);
      break;
  }
}

Nanos CaptureSchedule::median_step() const {
  std::vector<Nanos> sorted(steps_.begin(), steps_.end());
  std::ranges::sort(sorted);
  return sorted.empty() ? 0 : sorted[sorted.size() / 2];
}

void CaptureSchedule::open_window(LocalTime now) {
  const Nanos stretched = std::min(kStepsInWindow * median_step(), options_.detail_period_ns / 2);
  window_end_ = now + std::max(options_.detail_length_ns, stretched);
  next_window_ = now + options_.detail_period_ns;
}

void CaptureSchedule::note_step(Nanos length, LocalTime now) {
  // Recording in full slows a launch-bound step, which is no reason for another window.
  if (!options_.sample_mode || was_started_by_user_ || now - length < window_end_) {
    return;
  }
  if (sets_pace_ && steps_.size() >= kStepsBeforeJudging && now >= slow_steps_count_from_) {
    const Nanos usual = median_step();
    if (static_cast<double>(length) > kSlowStepRatio * static_cast<double>(usual) &&
        length - usual > kSlowStepExcess) {
      open_window(now);
      // A job with many slow steps gets one such window in each period.
      slow_steps_count_from_ = now + options_.detail_period_ns;
      has_announcement_ = true;
    }
  }
  steps_.push_back(length);
  if (steps_.size() > kRememberedSteps) {
    steps_.pop_front();
  }
}

CaptureLevel CaptureSchedule::level(LocalTime now) {
  if (!opens_ || now < *opens_ || has_expired(now)) {
    return CaptureLevel::kOff;
  }
  if (!options_.sample_mode) {
    return CaptureLevel::kFull;
  }
  if (now >= next_window_ + (sets_pace_ ? 0 : kOverdueAfter)) {
    open_window(now);
    has_announcement_ = sets_pace_;
  }
  return was_started_by_user_ || now < window_end_ ? CaptureLevel::kFull : CaptureLevel::kLight;
}

bool CaptureSchedule::has_expired(LocalTime now) const {
  // With a trigger, the duration counts from that instead.
  return options_.trigger == Trigger::kNone && opens_ && options_.duration_ns &&
         now >= *opens_ + *options_.duration_ns;
}

bool CaptureSchedule::take_announcement() {
  return std::exchange(has_announcement_, false);
}

}  // namespace dprof::launch
