// How the step time changed from one run to another, and whether that is more than noise.
//
// The steady steps are compared. Slow steps are compared separately, by the time that they add to
// the mean step, so that one evaluation can neither look like a slowdown nor hide one.
#pragma once

#include <array>
#include <vector>

#include "analysis/model/result.h"

namespace dprof::analysis::stats {

enum class StepMetric : std::uint8_t { kMedian, kMean, kP95 };
constexpr std::array<std::string_view, 3> kStepMetricNames{"median", "mean", "p95"};

constexpr std::string_view name_of(StepMetric metric) {
  return kStepMetricNames.at(static_cast<std::size_t>(metric));
}

struct StepTime {
  int index = 0;
  Nanos ns = 0;
  IterationClass iteration_class = IterationClass::kSteady;
  bool has_figures = false;  ///< Not so between the windows of sample mode.
};

using StepTimes = std::vector<StepTime>;

StepTimes step_times_of(const Result& result);
/// The steady ones. Failing that, as after `--iterations 0`, the whole ones; and failing that, all.
StepTimes usual_steps(const StepTimes& steps);

struct SlowSteps {
  std::vector<int> iterations;
  std::optional<Nanos> median_ns;
  double added_ns = 0;  ///< To the mean step after warm-up.
};

struct StepChange {
  Nanos before_ns = 0;
  Nanos after_ns = 0;
  /// The two can differ by this much by chance, given how each run's steps vary.
  double noise_ns = 0;
  SlowSteps slow_before;
  SlowSteps slow_after;
  /// The second run has them more often than the first, or loses more time to them.
  bool has_new_slow_steps = false;
  /// The time that slow steps add differs by more than chance. The mean and p95 then count them.
  bool slow_steps_differ = false;
};

/// Neither run may be empty.
StepChange compare_steps(const StepTimes& before, const StepTimes& after, StepMetric metric);

}  // namespace dprof::analysis::stats
