// The median of any number of values, in bounded memory and whatever their order. It is exact for
// up to 16,384 values, and within 0.05% for more.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

namespace dprof::analysis {

class RunningMedian {
 public:
  void add(double value);
  void add(const RunningMedian& other);

  /// Halfway between the middle two of an even number. Null for no values.
  std::optional<double> value() const;
  /// The lower of those two; 0 for no values.
  double lower() const { return count_ == 0 ? 0 : nth((count_ - 1) / 2); }

 private:
  double nth(std::size_t place) const;
  void round_if_many();

  std::size_t count_ = 0;
  std::vector<double> exact_;
  std::unordered_map<std::uint64_t, std::size_t> rounded_;  ///< How many have these leading bits.
};

}  // namespace dprof::analysis
