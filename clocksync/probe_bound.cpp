// The hard bound. Each probe is a gate that the true offset passes through, and between gates the
// offset can stray only as fast as its drift may wander. The bound is the furthest corner of that
// corridor from the fit, so it holds whatever the fit is.
#include <algorithm>
#include <cmath>
#include <limits>

#include "clocksync/probe_link.h"

namespace dprof::clocksync {

OffsetBound::OffsetBound(const std::vector<OffsetSample>& samples, ClockFit fit)
    : fit_(std::move(fit)), origin_{samples.front().start, fit_.offset_at(samples.front().start)} {
  // Over less than this, the measured drift is mostly noise.
  constexpr Nanos kShortestBaseline = 200 * kMillisecond;
  const LocalTime last = samples.back().start;
  if (last - origin_.at >= kShortestBaseline) {
    mean_drift_ = static_cast<double>(fit_.offset_at(last) - origin_.offset_ns) /
                  static_cast<double>(last - origin_.at);
  }
  constexpr double kOpen = std::numeric_limits<double>::infinity();
  for (const OffsetSample& sample : samples) {
    gates_.push_back({sample.start, above_mean_line(sample.start, sample.low_ns), kOpen});
    gates_.push_back({sample.end, -kOpen, above_mean_line(sample.end, sample.high_ns)});
  }
  std::sort(gates_.begin(), gates_.end(), [](auto& a, auto& b) { return a.at < b.at; });

  // A corridor that closes proves that the drift wandered further than was assumed.
  const std::vector<Gate> measured = gates_;
  while (!narrow_gates() && wander_ < 1) {
    gates_ = measured;
    wander_ *= 4;
  }
  find_peaks();
}

double OffsetBound::above_mean_line(LocalTime time, Nanos offset_ns) const {
  return static_cast<double>(offset_ns - origin_.offset_ns) -
         mean_drift_ * static_cast<double>(time - origin_.at);
}

bool OffsetBound::narrow_gates() {
  const auto narrow = [&](Gate& gate, const Gate& neighbour) {
    const double reach = wander_ * std::abs(static_cast<double>(gate.at - neighbour.at));
    gate.low_ns = std::max(gate.low_ns, neighbour.low_ns - reach);
    gate.high_ns = std::min(gate.high_ns, neighbour.high_ns + reach);
  };
  for (std::size_t next = 1; next < gates_.size(); ++next) {
    narrow(gates_[next], gates_[next - 1]);
  }
  for (std::size_t next = gates_.size() - 1; next > 0; --next) {
    narrow(gates_[next - 1], gates_[next]);
  }
  return std::all_of(gates_.begin(), gates_.end(),
                     [](const Gate& gate) { return gate.low_ns <= gate.high_ns; });
}

double OffsetBound::error_at(LocalTime time) const {
  const auto after = std::partition_point(gates_.begin() + 1, gates_.end() - 1,
                                          [&](const Gate& gate) { return gate.at < time; });
  const Gate& before = *(after - 1);
  const double since = wander_ * std::abs(static_cast<double>(time - before.at));
  const double until = wander_ * std::abs(static_cast<double>(after->at - time));
  const double low = std::max(before.low_ns - since, after->low_ns - until);
  const double high = std::min(before.high_ns + since, after->high_ns + until);
  const double fitted = above_mean_line(time, fit_.offset_at(time));
  return std::max(std::abs(high - fitted), std::abs(fitted - low));
}

void OffsetBound::find_peaks() {
  // The corridor's walls and the fit are all straight between these times.
  std::vector<LocalTime> corners{gates_.front().at};
  for (std::size_t next = 1; next < gates_.size(); ++next) {
    const Gate& a = gates_[next - 1];
    const Gate& b = gates_[next];
    for (const double rise : {b.high_ns - a.high_ns, a.low_ns - b.low_ns}) {
      corners.push_back(a.at +
                        std::llround((static_cast<double>(b.at - a.at) + rise / wander_) / 2));
    }
    corners.push_back(b.at);
  }
  for (const ClockFit::Knot& knot : fit_.knots()) {
    corners.push_back(knot.at);
  }
  for (const LocalTime corner : corners) {
    peaks_.push_back({corner, error_at(corner)});
  }
}

Nanos OffsetBound::within(LocalInterval interval) const {
  double worst = std::max(error_at(interval.start), error_at(interval.end));
  for (const Peak& peak : peaks_) {
    if (interval.start <= peak.at && peak.at <= interval.end) {
      worst = std::max(worst, peak.error_ns);
    }
  }
  return std::llround(std::ceil(worst));
}

}  // namespace dprof::clocksync
