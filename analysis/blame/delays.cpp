#include "analysis/blame/delays.h"

#include <algorithm>
#include <cmath>

#include "analysis/blame/balance.h"
#include "analysis/blame/outliers.h"

namespace dprof::analysis {
namespace {

/// A window's verdict and the run's draw their lines a little differently. An excess that differs
/// by less than this share is the same one.
constexpr double kSameExcess = 0.01;

bool is_same(double a, double b) {
  return std::abs(a - b) <= kSameExcess * std::max(a, b);
}

}  // namespace

void DelayReplayer::judge_window(const Window& window) {
  first_judged_ = parts_.size();
  parts_.push_back({parts_.empty() ? 0 : parts_.back().first_period + parts_.back().periods,
                    window.graph.periods.size()});
}

std::size_t DelayReplayer::window_of(std::size_t period) const {
  return std::ranges::upper_bound(parts_, period, {}, &Part::first_period) - parts_.begin() - 1;
}

std::size_t DelayReplayer::offset_of(std::size_t window) const {
  return parts_[window].first_period - parts_[first_judged_].first_period;
}

Excess DelayReplayer::part_of(const Excess& excess, std::size_t window) const {
  const auto part = std::span(excess.ns).subspan(offset_of(window), parts_[window].periods);
  return {excess.rank,          excess.side,    {part.begin(), part.end()}, excess.peer,
          excess.is_persistent, excess.kernels, excess.is_throughout};
}

DelayReplayer::Amounts DelayReplayer::amounts_of(const Fix& fix, std::size_t window) const {
  Amounts amounts;
  for (const Excess* excess : fix.excesses) {
    if (const double ns = sum_of(part_of(*excess, window).ns); ns > 0) {
      amounts[{excess->rank, excess->side}] += ns;
    }
  }
  return amounts;
}

std::vector<Gain> DelayReplayer::gains(const std::vector<Fix>& fixes, const Bases& bases) {
  std::vector<Gain> gains(fixes.size());
  // Backwards, since the newest window is the one in memory.
  for (std::size_t window = parts_.size(); window-- > first_judged_;) {
    for (std::size_t index = 0; index < fixes.size(); ++index) {
      gains[index] += bases.sum(gain_by_period(fixes[index], window), offset_of(window));
    }
  }
  return gains;
}

std::vector<float> DelayReplayer::gain_by_period(const Fix& fix) {
  std::vector<float> gains(offset_of(parts_.size() - 1) + parts_.back().periods);
  for (std::size_t window = parts_.size(); window-- > first_judged_;) {
    std::ranges::copy(gain_by_period(fix, window), gains.data() + offset_of(window));
  }
  return gains;
}

std::span<const float> DelayReplayer::gain_by_period(const Fix& fix, std::size_t window) {
  Amounts amounts = amounts_of(fix, window);
  if (amounts.empty()) {
    return {};
  }
  std::vector<KnownGain>& known = parts_[window].gains;
  const auto same = std::ranges::find_if(known, [&](const KnownGain& earlier) {
    return earlier.sharers == fix.sharers.size() &&
           std::ranges::equal(earlier.amounts, amounts, [](const auto& a, const auto& b) {
             return a.first == b.first && is_same(a.second, b.second);
           });
  });
  if (same == known.end()) {
    known.push_back({std::move(amounts), fix.sharers.size(), replay(fix, window)});
    return known.back().by_period;
  }
  return same->by_period;
}

std::vector<float> DelayReplayer::replay(const Fix& fix, std::size_t number) {
  const Window& window = windows_.at(number);
  Scenario scenario(window.graph);
  if (fix.sharers.empty()) {
    for (const Excess* excess : fix.excesses) {
      remove_delay(locate(window.graph, part_of(*excess, number)), scenario);
    }
  } else {
    balance(window.job, window.graph, window.roles, fix.sharers, fix.excesses.front()->side,
            scenario);
  }
  return window.replay ? window.replay->gain_by_period(scenario) : std::vector<float>();
}

Example DelayReplayer::example(const Excess& excess) {
  const std::size_t offset = parts_[first_judged_].first_period;
  std::size_t period = offset + example_iteration(excess);
  // One that is as good spares reading a window again.
  if (const std::size_t held = windows_.number_in_memory(); held != window_of(period)) {
    const Series near = part_of(excess, held).ns;
    const auto same = std::ranges::find_if(
        near, [&](double ns) { return is_same(ns, excess.ns[period - offset]); });
    period = same == near.end() ? period : parts_[held].first_period + (same - near.begin());
  }
  const auto [window, own] = find(static_cast<int>(period));
  return {window, own, static_cast<int>(period - offset), part_of(excess, window_of(period))};
}

std::pair<const Window&, int> DelayReplayer::find(int period) {
  const std::size_t window = window_of(period);
  return {windows_.at(window), period - static_cast<int>(parts_[window].first_period)};
}

}  // namespace dprof::analysis
