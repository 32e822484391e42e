#include "analysis/stats/distribution.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace dprof::analysis::stats {

void Distribution::merge(const Distribution& other) {
  for (const auto& [value, count] : other.counts_) {
    counts_[value] += count;
  }
}

Statistics Distribution::statistics() const {
  if (counts_.empty()) {
    return {};
  }
  std::vector<std::pair<std::int64_t, std::int64_t>> sorted(counts_.begin(), counts_.end());
  std::sort(sorted.begin(), sorted.end());
  Statistics result{.lowest = sorted.front().first, .highest = sorted.back().first};
  for (const auto& [value, count] : sorted) {
    result.count += count;
    result.total += value * count;
  }
  result.mean = static_cast<double>(result.total) / result.count;

  double squares = 0;
  std::int64_t before = 0;
  for (const auto& [value, count] : sorted) {
    squares += count * std::pow(value - result.mean, 2);
    for (const std::int64_t middle : {(result.count - 1) / 2, result.count / 2}) {
      result.median += middle >= before && middle < before + count ? value / 2.0 : 0;
    }
    before += count;
  }
  result.deviation = result.count > 1 ? std::sqrt(squares / (result.count - 1)) : 0;
  return result;
}

}  // namespace dprof::analysis::stats
