#include "clocksync/clock_model.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace dprof::clocksync {

std::string_view to_string(Method method) {
  static constexpr std::array kNames = {"reference", "probes", "collectives", "none"};
  return kNames.at(static_cast<std::size_t>(method));
}

ClockFit::ClockFit(Method method, std::vector<Knot> knots, std::optional<Nanos> bound_ns)
    : method_(method), knots_(std::move(knots)), bound_ns_(bound_ns) {
  const auto same_time = [](const Knot& a, const Knot& b) { return a.at == b.at; };
  knots_.erase(std::unique(knots_.begin(), knots_.end(), same_time), knots_.end());
}

Nanos ClockFit::offset_at(LocalTime time) const {
  if (knots_.size() < 2) {
    return knots_.empty() ? 0 : knots_[0].offset_ns;
  }
  const auto right = std::partition_point(knots_.begin() + 1, knots_.end() - 1,
                                          [&](const Knot& knot) { return knot.at <= time; });
  const Knot& left = *(right - 1);
  const double drift = static_cast<double>(right->offset_ns - left.offset_ns) /
                       static_cast<double>(right->at - left.at);
  return left.offset_ns + std::llround(drift * static_cast<double>(time - left.at));
}

LocalTime ClockFit::to_local(AlignedTime time) const {
  if (knots_.empty() || time == AlignedTime::min() || time == AlignedTime::max()) {
    return {time.ns};
  }
  // Each round shrinks the error by the drift, which is far below one.
  constexpr int kRounds = 5;
  LocalTime local{time.ns + knots_[0].offset_ns};
  for (int round = 0; round < kRounds; ++round) {
    local = {time.ns + offset_at(local)};
  }
  return local;
}

LocalInterval ClockFit::to_local(AlignedInterval interval) const {
  return {to_local(interval.start), to_local(interval.end)};
}

std::optional<double> ClockFit::drift_ppm() const {
  if (knots_.size() < 2) {
    return std::nullopt;
  }
  return 1e6 * static_cast<double>(knots_.back().offset_ns - knots_.front().offset_ns) /
         static_cast<double>(knots_.back().at - knots_.front().at);
}

const ClockFit& ClockModel::operator[](const std::string& clock) const {
  const auto found = fits_.find(clock);
  return found == fits_.end() ? unaligned_ : found->second;
}

}  // namespace dprof::clocksync
