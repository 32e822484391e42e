#include "analysis/blame/outliers.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "analysis/blame/cycles.h"
#include "analysis/blame/delay_lengths.h"

namespace dprof::analysis {
namespace {

/// However long the run, occasional lateness must show in single periods too.
constexpr double kLeastSigmas = 1.5;
/// Real noise has a longer tail than σ implies, which the quiet peers show. A straggler is late
/// this many times as often as they are, and by this many times as much.
constexpr std::size_t kTailMargin = 4;
/// Delays are an accident if the two longest make up this share of them.
constexpr double kAccidentShare = 0.75;

Series column_of(std::span<const Series> peers, std::size_t iteration) {
  Series column(peers.size());
  std::ranges::transform(peers, column.begin(), [&](const Series& row) { return row[iteration]; });
  return column;
}

Series in_periods(const Series& values, const std::vector<int>& periods) {
  Series chosen(periods.size());
  std::ranges::transform(periods, chosen.begin(), [&](int period) { return values[period]; });
  return chosen;
}

std::size_t count_known(const Series& values) {
  return std::ranges::count_if(values, [](double value) { return !std::isnan(value); });
}

/// Each peer's median, over the median of those.
Series usual_excesses(std::span<const Series> peers) {
  Series usual(peers.size());
  std::ranges::transform(peers, usual.begin(), lower_median);
  const double middle = lower_median(usual);
  std::ranges::transform(usual, usual.begin(), [&](double own) { return own - middle; });
  return usual;
}

/// Adds each known value's distance from their median. The median's own tells nothing.
void add_deviations(Series values, Series& deviations) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty()) {
    return;
  }
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  for (auto value = values.begin(); value != values.end(); ++value) {
    if (value != middle) {
      deviations.push_back(std::abs(*value - *middle));
    }
  }
}

/// The standard deviation of one peer's time in one period. The peers' own variation overstates it
/// where all vary together, and that of their differences where several are late now and then.
double noise_scale(const std::vector<Series>& peers, const std::vector<int>& judged,
                   const Series& usual) {
  // Neighbours in usual time are compared, so that a slow peer is in only one of the pairs.
  std::vector<std::size_t> order(peers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t peer) { return std::fmax(0, usual[peer]); });
  Series deviations;
  deviations.reserve(peers.size() * judged.size());
  for (const Series& peer : peers) {
    add_deviations(in_periods(peer, judged), deviations);
  }
  const double alone = sigma_of_deviations(std::exchange(deviations, {}));
  deviations.reserve((peers.size() - 1) * judged.size());
  for (std::size_t place = 1; place < order.size(); ++place) {
    Series difference(judged.size());
    std::ranges::transform(judged, difference.begin(), [&](int period) {
      return peers[order[place]][period] - peers[order[place - 1]][period];
    });
    add_deviations(std::move(difference), deviations);
  }
  return deviations.empty()
             ? alone
             : std::min(alone, sigma_of_deviations(std::move(deviations)) / std::sqrt(2));
}

Series descending(Series values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  std::ranges::sort(values, std::greater());
  return values;
}

/// The rule of significance. Gives the largest k for which the k-th of the descending `excesses` is
/// beyond noise and `least_ns`, or 0. `quiet` has the same for the quiet peers, as far as it goes.
std::size_t count_beyond_noise(const Series& excesses, const Series& quiet, double sigma,
                               double least_ns) {
  for (std::size_t k = excesses.size(); k > 0; --k) {
    const std::size_t rarer = (k - 1) / kTailMargin;
    // Normal noise has a tail too, which the σ accounts for.
    const double tail =
        rarer < quiet.size() ? std::fmax(0, quiet[rarer] - kLeastSigmas * sigma) : 0;
    const double noise = std::max(least_ns, kSigmas * sigma / std::sqrt(static_cast<double>(k)));
    if (excesses[k - 1] > noise + static_cast<double>(kTailMargin) * tail) {
      return k;
    }
  }
  return 0;
}

/// The quiet peers' value in each period, after each peer's own `usual` is taken off.
Series quiet_of(std::span<const Series> peers, const Series& usual, std::size_t periods) {
  Series quiet(periods);
  for (std::size_t period = 0; period < periods; ++period) {
    Series column;
    column.reserve(peers.size());
    for (std::size_t peer = 0; peer < peers.size(); ++peer) {
      if (period < peers[peer].size()) {
        column.push_back(peers[peer][period] - usual[peer]);
      }
    }
    quiet[period] = quantile(std::move(column), kQuietShare);
  }
  return quiet;
}

/// Noise biases a period's median: where two peers of four are late, it is always the slower of the
/// other two. So the medians are moved to the mean level of the peer that is usually in the middle.
Series unbiased_typical_of(const std::vector<Series>& peers, const std::vector<int>& judged,
                           double noise_ns) {
  Series typical = typical_of(peers);
  const double widest_ns = kWidestNoiseSigmas * noise_ns;
  Series levels;
  for (const Series& times : peers) {
    Series over;
    for (const int period : judged) {
      if (const double ns = times[period] - typical[period]; !std::isnan(ns)) {
        over.push_back(std::clamp(ns, -widest_ns, widest_ns));
      }
    }
    levels.push_back(over.empty() ? NAN : sum_of(over) / static_cast<double>(over.size()));
  }
  const double level = lower_median(std::move(levels));
  std::ranges::transform(typical, typical.begin(), [&](double ns) { return ns + level; });
  return typical;
}

class Comparison {
 public:
  Comparison(std::vector<Series> peers, const std::vector<int>& judged, Tolerance tolerance,
             std::span<const Series> steadier_part)
      : judged_(judged), tolerance_(std::move(tolerance)), times_(std::move(peers)) {
    for (const Series& own : times_) {
      usual_.push_back(lower_median(in_judged(own)));
    }
    noise_ns_ = noise_scale(times_, judged_, usual_);
    const std::size_t periods = times_.front().size();
    const bool is_alone = times_.size() == 1;
    typical_ = is_alone ? Series(periods, usual_.front())
                        : unbiased_typical_of(times_, judged_, noise_ns_);
    usual_typical_ = lower_median(in_judged(typical_));
    const double least_sigma =
        std::max(tolerance_.least_noise_share * usual_typical_, tolerance_.least_noise_ns);
    sigma_ = std::max(noise_ns_, least_sigma);
    tolerated_ns_ = kLeastSigmas * least_sigma;
    cycles_ = find_cycles(times_, judged_, tolerated_ns_);
    if (!steadier_part.empty()) {
      std::ranges::transform(
          cycles_, find_cycles(steadier_part, judged_, tolerated_ns_), cycles_.begin(),
          [](auto in_whole, auto in_part) { return in_whole ? in_whole : in_part; });
    }
    shared_rise_ = is_alone ? Series(periods) : quiet_of(times_, usual_, periods);
    for (std::size_t peer = 0; peer < times_.size(); ++peer) {
      const Series spikes = descending(unexcused_spikes(peer));
      spikes_.emplace_back(spikes.begin(), spikes.begin() + std::ssize(spikes) / 2);
    }
    if (!is_alone) {
      quiet_spikes_ = quiet_of(spikes_, below_usual(), judged_.size() / kTailMargin + 1);
    }
  }

  std::vector<Outlier> outliers() const {
    std::vector<Outlier> found;
    for (std::size_t peer = 0; peer < times_.size(); ++peer) {
      if (Outlier outlier = judge(peer);
          !outlier.persistent.empty() || !outlier.occasional.empty()) {
        found.push_back(std::move(outlier));
      }
    }
    estimate_delays(times_, judged_, noise_ns_, found);
    return found;
  }

 private:
  Outlier judge(std::size_t peer) const {
    Series excess(typical_.size());
    std::ranges::transform(times_[peer], typical_, excess.begin(), std::minus());
    // Noise alone puts a peer σ over the others in few periods, and never in most.
    const double least_ns = std::max(sigma_, tolerated_ns_);
    if (const Series sorted = descending(unexcused_outside_cycle(peer, excess));
        2 * count_beyond_noise(sorted, {}, sigma_, least_ns) <= sorted.size()) {
      return {peer, {}, occasional_delays(peer, sigma_)};
    }
    // A persistent delay can vary in length without being a second fault.
    const double sigma = std::max(sigma_, robust_sigma(in_judged(excess)));
    Series occasional = occasional_delays(peer, sigma);
    Series persistent = persistent_delays(excess, occasional);
    return {peer, std::move(persistent), std::move(occasional)};
  }

  Series in_judged(const Series& values) const { return in_periods(values, judged_); }

  /// A peer that is late in most periods has no spikes over its median, and yet is not quiet. It
  /// shows in a lower quartile that lies further below the median than noise would put it.
  Series below_usual() const {
    Series below;
    for (std::size_t peer = 0; peer < times_.size(); ++peer) {
      const double quartile = quantile(in_judged(times_[peer]), kQuietShare);
      below.push_back(std::min(quartile + kQuartileSigmas * sigma_ - usual_[peer], 0.0));
    }
    return below;
  }

  /// How far a peer is over its own usual time, beyond what the quiet peers are over theirs.
  double spike(std::size_t peer, int period) const {
    return times_[peer][period] - usual_[peer] - std::fmax(0, shared_rise_[period]);
  }

  /// What a slower core accounts for. Work that all peers have in one period alone, such as an
  /// evaluation, can take each of them a time of its own too.
  double excuse(double slower_by, int period) const {
    return std::fmax(0, slower_by) * usual_typical_ +
           kWidestPace * std::fmax(0, shared_rise_[period]);
  }

  double unexcused_spike(std::size_t peer, int period) const {
    const std::vector<Series>& slower_by = tolerance_.slower_by;
    return spike(peer, period) - excuse(slower_by.empty() ? 0 : slower_by[peer][period], period);
  }

  bool is_in_cycle(std::size_t peer, int period) const {
    return cycles_[peer] && cycles_[peer]->holds(period);
  }

  // These two give a value for each judged period.
  Series unexcused_outside_cycle(std::size_t peer, const Series& excess) const {
    const std::vector<Series>& slower_by = tolerance_.slower_by;
    const double usually_slower_by =
        slower_by.empty() ? 0 : lower_median(in_judged(slower_by[peer]));
    Series left(judged_.size());
    std::ranges::transform(judged_, left.begin(), [&](int period) {
      return is_in_cycle(peer, period) ? NAN : excess[period] - excuse(usually_slower_by, period);
    });
    return left;
  }
  Series unexcused_spikes(std::size_t peer) const {
    Series left(judged_.size());
    std::ranges::transform(judged_, left.begin(),
                           [&](int period) { return unexcused_spike(peer, period); });
    return left;
  }

  Series occasional_delays(std::size_t peer, double sigma) const {
    const Series& spikes = spikes_[peer];
    const std::size_t count =
        count_beyond_noise(spikes, quiet_spikes_, sigma, kLeastSigmas * sigma);
    const bool has_spikes = count > 0 && !is_accident(std::span(spikes).first(count));
    if (!has_spikes && !cycles_[peer]) {
      return {};
    }
    double least = has_spikes ? spikes[count - 1] : HUGE_VAL;
    if (cycles_[peer]) {
      // The cycle's delays are what made lesser spikes count, so another must stand out by itself.
      least = std::max(least, kSigmas * sigma);
    }
    Series late(typical_.size());
    for (const int period : judged_) {
      if (unexcused_spike(peer, period) >= least) {
        late[period] = spike(peer, period);
      } else if (is_in_cycle(peer, period) && !std::isnan(times_[peer][period])) {
        late[period] = std::max(spike(peer, period), 1.0);
      }
    }
    return late;
  }

  bool is_accident(std::span<const double> spikes) const {
    const double two_longest = spikes[0] + (spikes.size() > 1 ? spikes[1] : 0);
    return spikes[0] < tolerance_.longest_accident_ns &&
           two_longest > kAccidentShare * std::reduce(spikes.begin(), spikes.end());
  }

  /// A period is late unless it is nearer to no excess than to the usual one, by more than noise.
  /// Warm-up and occasional delays count for no more than the usual excess.
  Series persistent_delays(const Series& excess, const Series& occasional) const {
    const double usual = lower_median(in_judged(excess));
    const double least = std::clamp(usual - kSigmas * sigma_ / 2, 0.0, std::max(0.0, usual / 2));
    Series late(excess.size());
    for (int period = 0; period < std::ssize(late); ++period) {
      const bool is_capped = !std::ranges::binary_search(judged_, period) ||
                             (!occasional.empty() && occasional[period] > 0);
      if (excess[period] > least) {
        late[period] = is_capped ? std::min(excess[period], usual) : excess[period];
      }
    }
    return late;
  }

  const std::vector<int>& judged_;
  Tolerance tolerance_;
  std::vector<Series> times_;
  Series usual_;    ///< Each peer's median time.
  Series typical_;  ///< The peers' median in each period.
  double usual_typical_ = 0;
  double noise_ns_ = 0;      ///< As measured.
  double sigma_ = 0;         ///< No less than the tolerance.
  double tolerated_ns_ = 0;  ///< By this much, healthy peers can differ in every period.
  std::vector<std::optional<Cycle>> cycles_;
  Series shared_rise_;          ///< How far even the quiet peers are over their usual times.
  std::vector<Series> spikes_;  ///< The larger half of each peer's unexcused spikes, descending.
  Series quiet_spikes_;         ///< The same for a quiet peer.
};

}  // namespace

double sum_of(const Series& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

Series typical_of(std::span<const Series> peers) {
  Series typical(peers.front().size());
  for (std::size_t iteration = 0; iteration < typical.size(); ++iteration) {
    typical[iteration] = lower_median(column_of(peers, iteration));
  }
  if (std::ranges::all_of(
          peers, [&](const Series& peer) { return count_known(peer) == count_known(typical); })) {
    return typical;
  }
  // Without some peers the median can fall on a slow one, so each counts less its usual excess.
  const Series usual = usual_excesses(peers);
  for (std::size_t iteration = 0; iteration < typical.size(); ++iteration) {
    if (Series column = column_of(peers, iteration); count_known(column) < count_known(usual)) {
      std::ranges::transform(column, usual, column.begin(), std::minus());
      typical[iteration] = lower_median(std::move(column));
    }
  }
  return typical;
}

std::vector<Outlier> find_outliers(std::vector<Series> peers, const std::vector<int>& judged,
                                   Tolerance tolerance, std::span<const Series> steadier_part) {
  return Comparison(std::move(peers), judged, std::move(tolerance), steadier_part).outliers();
}

}  // namespace dprof::analysis
