// Exact statistics of many integers. Memory follows the number of distinct values.
#pragma once

#include <cstdint>
#include <unordered_map>

namespace dprof::analysis::stats {

/// All 0 when `count` is.
struct Statistics {
  std::int64_t count = 0;
  std::int64_t total = 0;
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  double mean = 0;
  double median = 0;
  double deviation = 0;  ///< The sample standard deviation; 0 for one value.
};

class Distribution {
 public:
  void add(std::int64_t value) { counts_[value] += 1; }
  void merge(const Distribution& other);
  Statistics statistics() const;

 private:
  std::unordered_map<std::int64_t, std::int64_t> counts_;
};

}  // namespace dprof::analysis::stats
