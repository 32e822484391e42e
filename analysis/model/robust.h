// Statistics that a few wild values cannot sway.
#pragma once

#include <vector>

namespace dprof::analysis {

/// Half of all normal noise lies within this many standard deviations of its median.
constexpr double kQuartileSigmas = 0.6745;

/// A duration in each iteration; NaN where it is not known.
using Series = std::vector<double>;

/// The largest known value with at most this share of the others below it. NaN if none is known.
double quantile(Series values, double share);
/// The lower of the middle two, so that half of the values can be too high.
double lower_median(Series values);
/// The standard deviation that the median distance from the median implies; 0 if none is known.
double robust_sigma(Series values);
/// The same, given each value's distance from the median.
double sigma_of_deviations(Series deviations);

}  // namespace dprof::analysis
