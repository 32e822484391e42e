// The likeliest offset: the middles of the quickest probes, joined by straight lines. Where no
// probe was quick, the edges of the probes' convex hull stand in for them.
//
// A probe is quick if it is near its floor, which at first is the quickest round trip of the run.
// On an idle host that can be one lucky probe with warm caches, which few others come near. A line
// across half a second without them misses a change of 200 ppm by 25 µs. So where the probes that
// were passed over contradict the fit, their own quickest becomes their floor.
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
// A path without a queue is about as quick again and again: in at least one probe of this many.
constexpr std::ptrdiff_t kProbesPerQuickOne = 20;
// Otherwise, a round trip that swings by this share of itself, one way only, is mostly a queue.
constexpr double kQueueSwing = 0.02;
// What such a path is then taken to need without its queue: that of a cluster's network.
constexpr double kUsualRoundTripNs = 20'000;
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

Nanos middle_offset(const OffsetSample& sample) {
  return sample.low_ns + (sample.high_ns - sample.low_ns) / 2;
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
  double scatter = 0;  ///< The points' median distance below the edge.
};

/// The edge of the upper convex hull that spans time 0. `points` ascend, with a mean time near 0.
HullEdge upper_hull_edge(const std::vector<HullPoint>& points) {
  std::vector<HullPoint> hull;
  for (const HullPoint& point : points) {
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
  double slope = 0;
  for (std::size_t next = 1; next < hull.size(); ++next) {
    const HullPoint& a = hull[next - 1];
    const HullPoint& b = hull[next];
    if (a.time <= 0 && b.time > 0) {
      slope = (b.value - a.value) / (b.time - a.time);
      value = a.value - a.time * slope;
    }
  }
  std::vector<double> distances;
  distances.reserve(points.size());
  for (const HullPoint& point : points) {
    distances.push_back(value + slope * point.time - point.value);
  }
  std::sort(distances.begin(), distances.end());
  return {value, distances[distances.size() / 2]};
}

/// What a few probes in a row leave open, at one moment.
struct HullWindow {
  ClockFit::Knot lowest;
  double gap_ns = 0;  ///< From the lowest offset to the highest.
  double outward_scatter_ns = 0;
  double return_scatter_ns = 0;

  bool queues_outward() const { return outward_scatter_ns > kQueueingScatter * return_scatter_ns; }
  bool queues_on_return() const {
    return return_scatter_ns > kQueueingScatter * outward_scatter_ns;
  }

  /// If only one direction was queueing, the other is taken to be as quick as it ever was.
  ClockFit::Knot knot(double quickest_ns) const {
    const double calm = std::min(gap_ns, quickest_ns) / 2;
    const double above = queues_on_return() ? calm : queues_outward() ? gap_ns - calm : gap_ns / 2;
    return {lowest.at, lowest.offset_ns + std::llround(above)};
  }
};

HullWindow hull_window(std::span<const OffsetSample> samples) {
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
  return {{centre, first.low_ns + std::llround(low.value)},
          -high.value - low.value,
          low.scatter,
          high.scatter};
}

std::vector<HullWindow> hull_windows(std::span<const OffsetSample> samples) {
  std::vector<HullWindow> windows;
  while (samples.size() >= kFewestHullSamples &&
         samples.back().start - samples.front().start >= kHullWindow) {
    std::size_t count = kFewestHullSamples;
    while (count < samples.size() && samples[count].start - samples.front().start < kHullWindow) {
      ++count;
    }
    windows.push_back(hull_window(samples.first(count)));
    samples = samples.subspan(count);
  }
  return windows;
}

/// The round trip with no queue. It is the quickest seen, unless one direction's queue never
/// emptied.
double unqueued_round_trip(const std::vector<OffsetSample>& samples) {
  double quickest_ns = slowness(samples.front());
  for (const OffsetSample& sample : samples) {
    quickest_ns = std::min(quickest_ns, slowness(sample));
  }
  const auto quick = std::count_if(samples.begin(), samples.end(), [&](const OffsetSample& sample) {
    return slowness(sample) <= quickest_ns + kQuickToleranceNs;
  });
  if (quickest_ns < kUsualRoundTripNs || quick * kProbesPerQuickOne >= std::ssize(samples)) {
    return quickest_ns;
  }
  const std::vector<HullWindow> windows = hull_windows(samples);
  const auto queueing = std::count_if(windows.begin(), windows.end(), [](const HullWindow& window) {
    return (window.queues_outward() || window.queues_on_return()) &&
           window.outward_scatter_ns + window.return_scatter_ns >
               std::max(kQueueSwing * window.gap_ns, kUsualRoundTripNs);
  });
  return 2 * queueing > std::ssize(windows) ? kUsualRoundTripNs : quickest_ns;
}

void add_knot(Knots& knots, const ClockFit::Knot& knot) {
  if (knots.empty() || (knot.at - knots.back().at >= kClosestKnots &&
                        std::abs(drift_between(knots.back(), knot)) < kSteepestDrift)) {
    knots.push_back(knot);
  }
}

void add_hull_knots(Knots& knots, std::span<const OffsetSample> slow, double quickest_ns) {
  for (const HullWindow& window : hull_windows(slow)) {
    add_knot(knots, window.knot(quickest_ns));
  }
}

/// The drift at one end of a fit, measured inwards over `baseline`, which is negative at the last
/// knot. If the drift changed in that time, it is measured over less.
double drift_at_end(const ClockFit& fit, const ClockFit::Knot& end, Nanos baseline) {
  constexpr Nanos kShortestBaseline = 250 * kMillisecond;
  const auto drift_over = [&](Nanos length) {
    return drift_between(end, {end.at + length, fit.offset_at(end.at + length)});
  };
  Nanos steady = std::clamp(baseline, -kShortestBaseline, kShortestBaseline);
  while (steady != baseline) {
    const Nanos longer = std::abs(2 * steady) < std::abs(baseline) ? 2 * steady : baseline;
    if (std::abs((drift_over(longer) - drift_over(steady)) * static_cast<double>(steady)) >
        kQuickToleranceNs) {
      break;
    }
    steady = longer;
  }
  return drift_over(steady);
}

/// Carries the fit past its probes, by a knot at each end that sets the drift from there on.
void extend_past_probes(Knots& knots) {
  const ClockFit inner(Method::kProbes, knots, std::nullopt);
  const ClockFit::Knot first = knots.front();
  const ClockFit::Knot last = knots.back();
  if (first.at == last.at) {
    return;
  }
  const auto beyond = [&](const ClockFit::Knot& end, Nanos baseline, Nanos step) {
    const double drift = drift_at_end(inner, end, baseline);
    return ClockFit::Knot{end.at + step,
                          end.offset_ns + std::llround(drift * static_cast<double>(step))};
  };
  knots.insert(knots.begin(), beyond(first, last.at - first.at, -kSecond));
  knots.push_back(beyond(last, first.at - last.at, kSecond));
}

bool is_quick(const OffsetSample& sample, double floor_ns) {
  return slowness(sample) <= floor_ns + kQuickToleranceNs;
}

ClockFit fit_through_quick(std::span<const OffsetSample> samples,
                           const std::vector<double>& floors_ns, double quickest_ns) {
  Knots knots;
  std::size_t slow_from = 0;
  for (std::size_t place = 0; place < samples.size(); ++place) {
    if (is_quick(samples[place], floors_ns[place])) {
      add_hull_knots(knots, samples.subspan(slow_from, place - slow_from), quickest_ns);
      add_knot(knots, {middle_time(samples[place]), middle_offset(samples[place])});
      slow_from = place + 1;
    }
  }
  add_hull_knots(knots, samples.subspan(slow_from), quickest_ns);
  knots = simplify_knots(knots, kKnotToleranceNs);
  extend_past_probes(knots);
  return {Method::kProbes, std::move(knots), std::nullopt};
}

/// A probe's middle is off by at most half of what it took over its floor. For each row of slow
/// probes, one of which is further than that from the fit, the floor rises to the row's quickest.
/// A row that is much slower than the run's quickest was queueing, and keeps its floor.
bool raise_contradicted_floors(std::span<const OffsetSample> samples, const ClockFit& fit,
                               double quickest_ns, std::vector<double>& floors_ns) {
  bool has_raised = false;
  for (std::size_t first = 0, end = 0; first < samples.size(); first = end + 1) {
    double least_ns = std::numeric_limits<double>::infinity();
    bool contradicts = false;
    for (end = first; end < samples.size() && !is_quick(samples[end], floors_ns[end]); ++end) {
      const OffsetSample& sample = samples[end];
      const Nanos miss_ns = std::abs(middle_offset(sample) - fit.offset_at(middle_time(sample)));
      least_ns = std::min(least_ns, slowness(sample));
      contradicts = contradicts || static_cast<double>(miss_ns - kKnotToleranceNs) >
                                       (slowness(sample) - floors_ns[end]) / 2;
    }
    if (contradicts && least_ns <= quickest_ns + kUsualRoundTripNs) {
      std::ranges::fill(std::span(floors_ns).subspan(first, end - first), least_ns);
      has_raised = true;
    }
  }
  return has_raised;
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
  const double quickest_ns = unqueued_round_trip(samples);
  std::vector<double> floors_ns(samples.size(), quickest_ns);
  while (true) {
    ClockFit fit = fit_through_quick(samples, floors_ns, quickest_ns);
    if (!raise_contradicted_floors(samples, fit, quickest_ns, floors_ns)) {
      return fit;
    }
  }
}

}  // namespace dprof::clocksync
