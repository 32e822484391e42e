// A leak raises the floor: the least that is allocated at the end of any nearby iteration. So the
// second half of the run is cut into quarters, and the floor must rise from each to the next.
//
//   a leak      .:'    rises to the end
//   a warm-up   .''''  has stopped, or slows down
//   a sawtooth  /|/|/  falls back about as far as it rose

#include "analysis/memory/growth.h"

#include <algorithm>
#include <array>
#include <span>

namespace dprof::analysis {
namespace {

constexpr std::size_t kMostBins = 64;
constexpr std::size_t kQuarters = 4;
/// Two for each quarter of the second half.
constexpr std::size_t kFewestBins = 4 * kQuarters;
/// Few jobs last longer. A list of each step's loss takes a hundred times as long to fill a GPU.
constexpr std::int64_t kMostStepsLeft = 1'000'000;
/// About the rate that fills a GPU in that time, for one whose capacity is not known.
constexpr std::int64_t kLeastBytesPerStep = 64 << 10;

MemoryBin joined(const MemoryBin& first, const MemoryBin& second) {
  MemoryBin bin = second.floor_bytes < first.floor_bytes ? second : first;
  bin.first_iteration = first.first_iteration;
  bin.peak_bytes = std::max(first.peak_bytes, second.peak_bytes);
  bin.reserved_bytes = std::max(first.reserved_bytes, second.reserved_bytes);
  return bin;
}

MemoryBin joined(std::span<const MemoryBin> bins) {
  MemoryBin all = bins.front();
  for (const MemoryBin& bin : bins) {
    all = joined(all, bin);
  }
  return all;
}

/// In bytes for each iteration.
double rate_between(const MemoryBin& earlier, const MemoryBin& later) {
  return static_cast<double>(later.floor_bytes - earlier.floor_bytes) /
         std::max(1, later.floor_iteration - earlier.floor_iteration);
}

std::int64_t largest_fall(std::span<const MemoryBin> bins) {
  std::int64_t highest = 0;
  std::int64_t fall = 0;
  for (const MemoryBin& bin : bins) {
    highest = std::max(highest, bin.floor_bytes);
    fall = std::max(fall, highest - bin.floor_bytes);
  }
  return fall;
}

}  // namespace

void MemoryCourse::add(int iteration, const MemoryUse& use) {
  const MemoryBin own{iteration, iteration, use.allocated_bytes, use.peak_bytes,
                      use.reserved_bytes};
  if (!bins_.empty() && in_last_bin_ < bin_iterations_) {
    bins_.back() = joined(bins_.back(), own);
    ++in_last_bin_;
    return;
  }
  if (bins_.size() == kMostBins) {
    for (std::size_t place = 0; place < kMostBins / 2; ++place) {
      bins_[place] = joined(bins_[2 * place], bins_[2 * place + 1]);
    }
    bins_.resize(kMostBins / 2);
    bin_iterations_ *= 2;
  }
  bins_.push_back(own);
  in_last_bin_ = 1;
}

std::optional<MemoryGrowth> MemoryCourse::growth(std::optional<std::int64_t> capacity_bytes) const {
  if (bins_.size() < kFewestBins) {
    return std::nullopt;
  }
  const std::span<const MemoryBin> half = std::span(bins_).subspan(bins_.size() / 2);
  std::array<MemoryBin, kQuarters> quarters;
  for (std::size_t place = 0; place < kQuarters; ++place) {
    quarters[place] = joined(
        half.first((place + 1) * half.size() / kQuarters).subspan(place * half.size() / kQuarters));
    if (place > 0 && quarters[place].floor_bytes <= quarters[place - 1].floor_bytes) {
      return std::nullopt;
    }
  }
  const MemoryBin& last = quarters.back();
  const double rate = rate_between(quarters.front(), last);
  const bool slows_down = 2 * rate_between(quarters[kQuarters - 2], last) < rate;
  // Noise and teeth rise too, but no further than they fall. An early fall may end a warm-up.
  const std::int64_t fall = largest_fall(std::span(bins_).subspan(bins_.size() / kQuarters));
  if (slows_down || last.floor_bytes - quarters.front().floor_bytes <= 2 * fall) {
    return std::nullopt;
  }

  // It began where the floor began to rise at about this rate, which leaves out a warm-up's leap.
  auto first = bins_.end() - std::ssize(half);
  while (first != bins_.begin() && rate_between(first[-1], *first) > 0 &&
         rate_between(first[-1], *first) < 2 * rate) {
    --first;
  }
  MemoryGrowth growth{.from_iteration = first->floor_iteration,
                      .to_iteration = bins_.back().floor_iteration,
                      .from_bytes = first->floor_bytes,
                      .to_bytes = bins_.back().floor_bytes,
                      .bytes_per_step = std::max<std::int64_t>(1, static_cast<std::int64_t>(rate))};
  if (capacity_bytes) {
    growth.steps_left =
        std::max<std::int64_t>(0, *capacity_bytes - last.peak_bytes) / growth.bytes_per_step;
  }
  const bool matters = growth.steps_left ? *growth.steps_left <= kMostStepsLeft
                                         : growth.bytes_per_step >= kLeastBytesPerStep;
  return matters ? std::optional(growth) : std::nullopt;
}

}  // namespace dprof::analysis
