// One clock against the one peer that it probed: the likeliest offset, and how wrong that can be.
//
// A probe cannot arrive before it was sent, nor return before it was answered, so each confines the
// offset (this clock minus the peer's) to an interval, however lopsided the path is.
#pragma once

#include <vector>

#include "clocksync/clock_model.h"

namespace dprof::clocksync {

struct OffsetSample {
  LocalTime start;
  LocalTime end;
  Nanos low_ns = 0;   ///< The offset at `start` is at least this.
  Nanos high_ns = 0;  ///< The offset at `end` is at most this.
};

/// The bound assumes that the drift between two clocks stays within this of its mean, unless the
/// probes show otherwise. Crystals are sold as good to 100 ppm, and wander by a few.
constexpr double kDriftWander = 250e-6;

/// `samples` are sorted by start, and not empty. The fit's own bound is null.
ClockFit estimate_offsets(const std::vector<OffsetSample>& samples);

/// Leaves out the knots that the others reproduce to within `tolerance_ns`.
std::vector<ClockFit::Knot> simplify_knots(const std::vector<ClockFit::Knot>& knots,
                                           Nanos tolerance_ns);

/// The furthest that the true offset can be from a fit, given the samples.
class OffsetBound {
 public:
  OffsetBound(const std::vector<OffsetSample>& samples, ClockFit fit);

  const ClockFit& fit() const { return fit_; }
  Nanos within(LocalInterval interval) const;

 private:
  /// Offsets here are relative to the fit's mean line.
  struct Gate {
    LocalTime at;
    double low_ns = 0;
    double high_ns = 0;
  };
  struct Peak {
    LocalTime at;
    double error_ns = 0;
  };

  double above_mean_line(LocalTime time, Nanos offset_ns) const;
  bool narrow_gates();
  double error_at(LocalTime time) const;
  void find_peaks();

  ClockFit fit_;
  ClockFit::Knot origin_;
  double mean_drift_ = 0;
  double wander_ = kDriftWander;
  std::vector<Gate> gates_;
  std::vector<Peak> peaks_;
};

}  // namespace dprof::clocksync
