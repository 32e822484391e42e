// The median, as the analysis takes it.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

namespace dprof::analysis {

/// Halfway between the middle two of an even number. Null for no values.
template <class Number>
std::optional<Number> median(std::vector<Number> values) {
  if (values.empty()) {
    return std::nullopt;
  }
  const auto upper = values.begin() + values.size() / 2;
  std::nth_element(values.begin(), upper, values.end());
  if (values.size() % 2 == 1) {
    return *upper;
  }
  return std::midpoint(*std::max_element(values.begin(), upper), *upper);
}

}  // namespace dprof::analysis
