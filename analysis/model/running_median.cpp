#include "analysis/model/running_median.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace dprof::analysis {
namespace {

constexpr std::size_t kMostExact = 16'384;
/// Of a double's 52 bits of mantissa, 10 are kept.
constexpr int kDroppedBits = 42;

std::uint64_t leading_bits(double value) {
  return (std::bit_cast<std::uint64_t>(value) + (std::uint64_t{1} << (kDroppedBits - 1))) >>
         kDroppedBits;
}

}  // namespace

void RunningMedian::add(double value) {
  exact_.push_back(value);
  ++count_;
  round_if_many();
}

void RunningMedian::add(const RunningMedian& other) {
  exact_.insert(exact_.end(), other.exact_.begin(), other.exact_.end());
  for (const auto& [bits, count] : other.rounded_) {
    rounded_[bits] += count;
  }
  count_ += other.count_;
  round_if_many();
}

void RunningMedian::round_if_many() {
  if (count_ > kMostExact) {
    for (const double each : exact_) {
      ++rounded_[leading_bits(each)];
    }
    exact_.clear();
  }
}

std::optional<double> RunningMedian::value() const {
  return count_ == 0 ? std::nullopt : std::optional(std::midpoint(lower(), nth(count_ / 2)));
}

double RunningMedian::nth(std::size_t place) const {
  if (rounded_.empty()) {
    std::vector<double> values = exact_;
    std::ranges::nth_element(values, values.begin() + place);
    return values[place];
  }
  std::vector<std::pair<double, std::size_t>> counts;
  counts.reserve(rounded_.size());
  for (const auto& [bits, count] : rounded_) {
    counts.emplace_back(std::bit_cast<double>(bits << kDroppedBits), count);
  }
  std::ranges::sort(counts);
  auto holder = counts.begin();
  for (; place >= holder->second; ++holder) {
    place -= holder->second;
  }
  return holder->first;
}

}  // namespace dprof::analysis
