// The likeliest offset: the middles of the quickest probes, joined by straight lines. Where no
// probe was quick, the edges of the probes' convex hull stand in for them.
#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "clocksync/probe_link.h"

namespace dprof::clocksync {
namespace {

using Knots = std::vector<ClockFit::Knot>;

// A probe that took this much longer than the quickest is off by at most half of it.
constexpr double kQuickToleranceNs = 4000;
// Long enough to hold a dozen probes, short enough to follow a change of drift.
constexpr Nanos kHullWindow = 500 * kMillisecond;
constexpr std::size_t kFewestHullSamples = 5;
// One direction is taken to be queueing if its delays scatter this many times more.
constexpr double kQueueingScatter = 4;
// Closer knots would turn a microsecond of noise into hundreds of ppm.
constexpr Nanos kClosestKnots = 20 * kMillisecond;
// No real clock drifts this fast; a steeper piece comes from a jump or from damage.
constexpr double kSteepestDrift = 0.01;
constexpr Nanos kKnotToleranceNs = 500;

LocalTime middle_time(const OffsetSample& sample) {
  return sample.start + (sample.end - sample.start) / 2;
}

/// The time on the network, plus what drift could hide while the peer held the probe.
double slowness(const OffsetSample& sample) {
  return static_cast<double>(sample.high_ns - sample.low_ns) +
         kDriftWander * static_cast<double>(sample.end - sample.start);
}

double drift_between(const ClockFit::Knot& a, const ClockFit::Knot& b) {
  return static_cast<double>(b.offset_ns - a.offset_ns) / static_cast<double>(b.at - a.at);
}

struct HullPoint {
  double time = 0;
  double value = 0;
};

struct HullEdge {
  double value = 0;    ///< At time 0.
  double scatter = 0;  ///< The points' mean distance below the edge.
};

/// The edge of the upper convex hull that spans time 0. `points` ascend, with a mean time near 0.
HullEdge upper_hull_edge(const std::vector<HullPoint>& points) {
  std::vector<HullPoint> hull;
  double mean = 0;
  for (const HullPoint& point : points) {
    mean += point.value / static_cast<double>(points.size());
    while (hull.size() >= 2) {
      const HullPoint& a = hull[hull.size() - 2];
      const HullPoint& b = hull.back();
      if ((b.value - a.value) * (point.time - a.time) >
          (point.value - a.value) * (b.time - a.time)) {
        break;
      }
      hull.pop_back();
    }
    hull.push_back(point);
  }
  double value = hull.back().value;
  for (std::size_t next = 1; next < hull.size(); ++next) {
    const HullPoint& a = hull[next - 1];
    const HullPoint& b = hull[next];
    if (a.time <= 0 && b.time > 0) {
      value = a.value - a.time * (b.value - a.value) / (b.time - a.time);
    }
  }
  return {value, value - mean};
}

/// A knot from probes that were all slow. If only one direction was queueing, the other is taken
/// to be as quick as it ever was.
ClockFit::Knot hull_knot(std::span<const OffsetSample> samples, double quickest_ns) {
  const OffsetSample& first = samples.front();
  Nanos since_first = 0;
  for (const OffsetSample& sample : samples) {
    since_first += (sample.start - first.start) / std::ssize(samples);
  }
  const LocalTime centre = first.start + since_first;
  std::vector<HullPoint> lows;
  std::vector<HullPoint> highs;  // Negated, so that the upper hull serves for both.
  for (const OffsetSample& sample : samples) {
    lows.push_back({static_cast<double>(sample.start - centre),
                    static_cast<double>(sample.low_ns - first.low_ns)});
    highs.push_back({static_cast<double>(sample.end - centre),
                     static_cast<double>(first.low_ns - sample.high_ns)});
  }
  std::sort(highs.begin(), highs.end(), [](auto& a, auto& b) { return a.time < b.time; });
  const HullEdge low = upper_hull_edge(lows);
  const HullEdge high = upper_hull_edge(highs);
  const double gap = -high.value - low.value;
  const double queue = std::max(0.0, gap - quickest_ns);
  double above_low = gap / 2;
  if (high.scatter > kQueueingScatter * low.scatter) {
    above_low -= queue / 2;
  } else if (low.scatter > kQueueingScatter * high.scatter) {
    above_low += queue / 2;
  }
  return {centre, first.low_ns + std::llround(low.value + above_low)};
}

void add_knot(Knots& knots, const ClockFit::Knot& knot) {
  if (knots.empty() || (knot.at - knots.back().at >= kClosestKnots &&
                        std::abs(drift_between(knots.back(), knot)) < kSteepestDrift)) {
    knots.push_back(knot);
  }
}

void add_hull_knots(Knots& knots, std::span<const OffsetSample> slow, double quickest_ns) {
  while (slow.size() >= kFewestHullSamples &&
         slow.back().start - slow.front().start >= kHullWindow) {
    std::size_t count = kFewestHullSamples;
    while (count < slow.size() && slow[count].start - slow.front().start < kHullWindow) {
      ++count;
    }
    add_knot(knots, hull_knot(slow.first(count), quickest_ns));
    slow = slow.subspan(count);
  }
}

/// Carries the fit past its probes: at first with the drift of the nearest second, and then with
/// that of the nearest minute, which is less noisy.
void extend_past_probes(Knots& knots) {
  const ClockFit inner(Method::kProbes, knots, std::nullopt);
  const ClockFit::Knot first = knots.front();
  const ClockFit::Knot last = knots.back();
  if (first.at == last.at) {
    return;
  }
  for (const Nanos reach : {kSecond, 60 * kSecond}) {
    const Nanos baseline = std::min(reach, last.at - first.at);
    const auto beyond = [&](const ClockFit::Knot& end, const ClockFit::Knot& from, int direction) {
      const LocalTime inside = end.at - direction * baseline;
      const double drift = drift_between({inside, inner.offset_at(inside)}, end);
      const Nanos step = direction * reach;
      return ClockFit::Knot{from.at + step,
                            from.offset_ns + std::llround(drift * static_cast<double>(step))};
    };
    knots.insert(knots.begin(), beyond(first, knots.front(), -1));
    knots.push_back(beyond(last, knots.back(), 1));
  }
}

}  // namespace

std::vector<ClockFit::Knot> simplify_knots(const Knots& knots, Nanos tolerance_ns) {
  constexpr double kAny = std::numeric_limits<double>::infinity();
  Knots kept{knots.front()};
  // The slopes from the last kept knot that pass close enough to every knot since.
  double least = -kAny;
  double most = kAny;
  for (std::size_t next = 1; next < knots.size(); ++next) {
    const double slope = drift_between(kept.back(), knots[next]);
    if (slope < least || slope > most) {
      kept.push_back(knots[next - 1]);
      least = -kAny;
      most = kAny;
    }
    const double slack =
        static_cast<double>(tolerance_ns) / static_cast<double>(knots[next].at - kept.back().at);
    least = std::max(least, drift_between(kept.back(), knots[next]) - slack);
    most = std::min(most, drift_between(kept.back(), knots[next]) + slack);
  }
  if (knots.size() > 1) {
    kept.push_back(knots.back());
  }
  return kept;
}

ClockFit estimate_offsets(const std::vector<OffsetSample>& samples) {
  double quickest_ns = slowness(samples.front());
  for (const OffsetSample& sample : samples) {
    quickest_ns = std::min(quickest_ns, slowness(sample));
  }
  Knots knots;
  auto slow_from = samples.begin();
  for (auto sample = samples.begin(); sample != samples.end(); ++sample) {
    if (slowness(*sample) <= quickest_ns + kQuickToleranceNs) {
      add_hull_knots(knots, {slow_from, sample}, quickest_ns);
      add_knot(knots,
               {middle_time(*sample), sample->low_ns + (sample->high_ns - sample->low_ns) / 2});
      slow_from = sample + 1;
    }
  }
  add_hull_knots(knots, {slow_from, samples.end()}, quickest_ns);
  knots = simplify_knots(knots, kKnotToleranceNs);
  extend_past_probes(knots);
  return {Method::kProbes, std::move(knots), std::nullopt};
}

}  // namespace dprof::clocksync
