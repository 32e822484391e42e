// Tells which of several peers take longer than the job's own noise explains. It sees only
// durations, so no clock's offset and no rank's number can sway it.
//
// A group has one noise scale σ, and there is one rule. Sort a peer's excesses, longest first. It
// is late in k periods if the k-th is over 6σ/√k and over 1.5σ, or σ if those are most periods. It
// must also be far outside the tail that the quiet peers show. So a single delay must be long, and
// a repeated one need not be.
//
// The rule is applied to a peer's excess over the group's median, which finds a persistent delay,
// and to that over its own median, which finds an occasional one. A delay that keeps to a cycle
// needs only its mean to be over 6σ/√k (cycles.h).
#pragma once

#include <span>
#include <vector>

#include "analysis/model/robust.h"

namespace dprof::analysis {

/// Normal noise passes 6σ once in a billion draws, and a run has up to a few million.
constexpr double kSigmas = 6;
/// Noise seldom parts a peer from the median of a few others by more: it is about 3 standard
/// deviations of their difference.
constexpr double kWidestNoiseSigmas = 3.5;
/// The quiet peers are the lowest quarter, so that most of a group can be late now and then.
constexpr double kQuietShare = 0.25;
/// Healthy cores run the same Python up to this share slower than each other.
constexpr double kWidestPace = 0.3;

double sum_of(const Series& values);
/// The lower median in each period.
Series typical_of(std::span<const Series> peers);

/// How healthy peers can differ, apart from the noise that their times show.
struct Tolerance {
  double least_noise_share = 0;    ///< σ is at least this share of a typical peer's time...
  double least_noise_ns = 0;       ///< ...and at least this.
  double longest_accident_ns = 0;  ///< One or two delays under this are nobody's fault.
  /// For each peer in each period, the share by which its core was slower, or below 0 faster. Empty
  /// if not known.
  std::vector<Series> slower_by;
};

/// The excesses are 0 in periods where the peer did not stand out, and empty if it never did.
struct Outlier {
  std::size_t peer = 0;
  Series persistent;  ///< Over the others, which it shows in most periods.
  Series occasional;  ///< Over the others and its own other periods.
};

/// In the order of `peers`. Only the `judged` periods, which are ascending, decide who stands out.
/// `steadier_part` is the part of each peer's time that varies least, where a cycle shows sooner.
std::vector<Outlier> find_outliers(std::vector<Series> peers, const std::vector<int>& judged,
                                   Tolerance tolerance, std::span<const Series> steadier_part = {});

}  // namespace dprof::analysis
