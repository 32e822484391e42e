// How long each delay is, once it is known which peers are late and when.
#pragma once

#include "analysis/blame/outliers.h"

namespace dprof::analysis {

/// Replaces the excesses that showed the `outliers` to be late with the best estimates of their
/// delays. `noise_ns` is the standard deviation of one peer's time in one period.
void estimate_delays(std::span<const Series> peers, const std::vector<int>& judged, double noise_ns,
                     std::span<Outlier> outliers);

}  // namespace dprof::analysis
