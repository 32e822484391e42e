#include "analysis/model/robust.h"

#include <algorithm>
#include <cmath>

namespace dprof::analysis {
namespace {

/// Reorders the values, and drops the unknown ones.
double quantile_in_place(Series& values, double share) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty()) {
    return NAN;
  }
  const auto last = static_cast<double>(values.size() - 1);
  const auto place = values.begin() + static_cast<std::ptrdiff_t>(share * last);
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

}  // namespace

double quantile(Series values, double share) {
  return quantile_in_place(values, share);
}

double lower_median(Series values) {
  return quantile(std::move(values), 0.5);
}

double robust_sigma(Series values) {
  const double middle = quantile_in_place(values, 0.5);
  for (double& value : values) {
    value = std::abs(value - middle);
  }
  return sigma_of_deviations(std::move(values));
}

double sigma_of_deviations(Series deviations) {
  return std::fmax(0, lower_median(std::move(deviations)) / kQuartileSigmas);
}

}  // namespace dprof::analysis
