#include "analysis/graph/periods.h"

#include <algorithm>

namespace dprof::analysis {
namespace {

std::uint8_t depth_of(IterationClass iteration_class) {
  return iteration_class == IterationClass::kSteady ? 3
         : iteration_class == IterationClass::kSlow ? 2
                                                    : 1;
}

}  // namespace

bool Periods::is_detailed(int period) const {
  return std::ranges::binary_search(detailed, period);
}

bool Periods::is_partial(int period) const {
  return std::ranges::binary_search(partial, period);
}

Nanos Periods::length_ns() const {
  Nanos length = 0;
  for (const int period : detailed) {
    length += periods[period].length();
  }
  return length;
}

void Periods::append(const Periods& later) {
  first_iteration = periods.empty() ? later.first_iteration : first_iteration;
  const auto moved = [&](int period) { return static_cast<int>(periods.size()) + period; };
  std::ranges::transform(later.detailed, std::back_inserter(detailed), moved);
  std::ranges::transform(later.partial, std::back_inserter(partial), moved);
  periods.insert(periods.end(), later.periods.begin(), later.periods.end());
  are_iterations = later.are_iterations;
}

Gain& Gain::operator+=(const Gain& more) {
  std::ranges::transform(ns, more.ns, ns.begin(), std::plus());
  return *this;
}

Bases::Bases(const Periods& periods, const IterationClasses& classes, int first)
    : are_iterations_(periods.are_iterations), depths_(periods.periods.size()) {
  std::uint8_t deepest = 0;
  for (const int period : periods.detailed) {
    const IterationClass by_length = classes.of(first + period, periods.periods[period].length());
    const bool is_left_out = by_length == IterationClass::kSteady && periods.is_partial(period);
    depths_[period] = depth_of(is_left_out ? IterationClass::kSlow : by_length);
    deepest = std::max(deepest, depths_[period]);
  }
  if (deepest > 0) {
    std::ranges::replace(depths_, deepest, depth_of(IterationClass::kSteady));
  }
  list_parts(periods);
}

Bases Bases::restricted(const Periods& part, std::size_t first) const {
  Bases bases;
  bases.are_iterations_ = are_iterations_;
  const auto depths = std::span(depths_).subspan(first, part.periods.size());
  bases.depths_.assign(depths.begin(), depths.end());
  bases.list_parts(part);
  return bases;
}

void Bases::list_parts(const Periods& periods) {
  for (Part& part : parts_) {
    part.periods.reserve(periods.detailed.size());
  }
  for (const int period : periods.detailed) {
    for (Part& part : std::span(parts_).first(depths_[period])) {
      part.periods.push_back(period);
      part.length_ns += static_cast<double>(periods.periods[period].length());
    }
  }
}

double Bases::mean_ns(Basis basis) const {
  return length_ns(basis) / std::max(1.0, static_cast<double>(periods(basis).size()));
}

double Bases::steps(Basis basis) const {
  return are_iterations_ ? std::max(1.0, static_cast<double>(periods(basis).size())) : 1;
}

int Bases::typical_period(const Periods& all) const {
  std::vector<int> indices = periods(usual());
  std::ranges::stable_sort(indices, {}, [&](int index) { return all.periods[index].length(); });
  return indices[(indices.size() - 1) / 2];
}

Gain Bases::sum(std::span<const float> by_period, std::size_t first) const {
  Gain gain;
  for (std::size_t index = 0; index < by_period.size(); ++index) {
    for (double& ns : std::span(gain.ns).first(depths_[first + index])) {
      ns += by_period[index];
    }
  }
  return gain;
}

}  // namespace dprof::analysis
