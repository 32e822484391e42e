#include "analysis/blame/cycles.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "analysis/blame/outliers.h"

namespace dprof::analysis {
namespace {

/// A rarer delay that is worth a finding is long enough to stand out by itself.
constexpr int kLongestCycle = 16;
/// Fewer do not show how much they vary.
constexpr int kLeastRepeats = 5;

/// How far some periods are over those beside them.
struct Rises {
  double count = 0;
  double sum = 0;
  double squares = 0;
  double least = HUGE_VAL;
  double most = -HUGE_VAL;

  void add(double ns) {
    count += 1;
    sum += ns;
    squares += ns * ns;
    least = std::min(least, ns);
    most = std::max(most, ns);
  }
  /// So that one stall, in a period of the cycle or beside one, cannot hide it.
  Rises without_extremes() const {
    return count < kLeastRepeats + 2
               ? *this
               : Rises{count - 2, sum - least - most, squares - least * least - most * most};
  }
  double mean() const { return count < kLeastRepeats ? NAN : sum / count; }
  double sigma() const { return count < kLeastRepeats ? NAN : deviation(); }
  /// As much of the mean as noise cannot have made.
  double certain_mean() const {
    return count < 3 ? NAN : sum / count - kWidestNoiseSigmas * deviation() / std::sqrt(count);
  }

 private:
  double deviation() const {
    return std::sqrt(std::max(0.0, squares - sum * sum / count) / (count - 1));
  }
};

/// Of one peer, for each phase of a cycle of `length`.
std::vector<Rises> rises_by_phase(const Series& times, const std::vector<int>& judged, int length) {
  std::vector<Rises> phases(length);
  for (std::size_t place = 1; place + 1 < judged.size(); ++place) {
    const int period = judged[place];
    const double rise = times[period] - (times[judged[place - 1]] + times[judged[place + 1]]) / 2;
    if (!std::isnan(rise)) {
      phases[period % length].add(rise);
    }
  }
  return phases;
}

/// How far the quiet peers rise in whichever phase is their own, as where all take turns.
double quiet_rise_in_any_phase(const std::vector<std::vector<Rises>>& peers) {
  Series highest(peers.size());
  for (std::size_t peer = 0; peer < peers.size(); ++peer) {
    for (const Rises& phase : peers[peer]) {
      highest[peer] = std::fmax(highest[peer], phase.certain_mean());
    }
  }
  return quantile(std::move(highest), kQuietShare);
}

}  // namespace

std::vector<std::optional<Cycle>> find_cycles(std::span<const Series> peers,
                                              const std::vector<int>& judged, double least_ns) {
  std::vector<std::optional<Cycle>> found(peers.size());
  Series best_fit(peers.size());
  const auto longest = std::min<std::ptrdiff_t>(kLongestCycle, std::ssize(judged) / kLeastRepeats);
  for (int length = 2; length <= longest; ++length) {
    std::vector<std::vector<Rises>> rises;
    for (const Series& times : peers) {
      rises.push_back(rises_by_phase(times, judged, length));
    }
    const double in_any_phase = quiet_rise_in_any_phase(rises);
    for (int phase = 0; phase < length; ++phase) {
      const auto of_peers = [&](double (Rises::*figure)() const) {
        Series figures(peers.size());
        std::ranges::transform(rises, figures.begin(),
                               [&](const auto& own) { return std::invoke(figure, own[phase]); });
        return figures;
      };
      const double shared = std::fmax(in_any_phase, quantile(of_peers(&Rises::mean), kQuietShare));
      const double usual_sigma = lower_median(of_peers(&Rises::sigma));
      for (std::size_t peer = 0; peer < peers.size(); ++peer) {
        const Rises own = rises[peer][phase].without_extremes();
        const double rise = own.mean() - (1 + kWidestPace) * shared;
        // A part of the true cycle fits worse for having fewer periods, and a divisor of it for
        // having a lower mean.
        const double fit = rise * std::sqrt(own.count);
        if (rise > least_ns && fit > kSigmas * std::max(own.sigma(), usual_sigma) &&
            fit > best_fit[peer]) {
          best_fit[peer] = fit;
          found[peer] = {length, phase};
        }
      }
    }
  }
  return found;
}

}  // namespace dprof::analysis
