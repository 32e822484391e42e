// Estimates the gain of removing some ranks' excess time, by replaying each window that has any.
//
// Each window is replayed while it is still in memory, and the results are cached. A window is read
// again only if the whole run's stragglers differ from those found in that window.
#pragma once

#include "analysis/blame/excess.h"
#include "analysis/windows/windows.h"

namespace dprof::analysis {

/// The excesses that one replay removes together.
struct Fix {
  std::vector<const Excess*> excesses;
  /// If there are any, the work on the first excess's side is spread over these, not removed.
  std::vector<RankIndex> sharers;
};

/// A period in which an excess is of its usual size. It lasts until another window is read.
struct Example {
  const Window& window;
  int period = 0;     ///< Of that window.
  int iteration = 0;  ///< The same, as an index into the excess's own series.
  Excess excess;      ///< Its part in that window.
};

class DelayReplayer {
 public:
  explicit DelayReplayer(Windows& windows) : windows_(windows) {}

  /// From now on, series and bases cover the periods of the newest window.
  void judge_window(const Window& window);
  /// From now on, they cover those of all windows.
  void judge_run() { first_judged_ = 0; }

  std::vector<Gain> gains(const std::vector<Fix>& fixes, const Bases& bases);
  std::vector<float> gain_by_period(const Fix& fix);
  Example example(const Excess& excess);
  /// The window that holds one of the run's periods, and its index there.
  std::pair<const Window&, int> find(int period);

  /// The sum of each excess that has any in a window.
  using Amounts = std::map<std::pair<RankIndex, Side>, double>;

  // Of one window.
  std::size_t first_period(std::size_t window) const { return parts_[window].first_period; }
  Excess part_of(const Excess& excess, std::size_t window) const;
  Amounts amounts_of(const Fix& fix, std::size_t window) const;
  /// Empty if the window has none of the excesses.
  std::span<const float> gain_by_period(const Fix& fix, std::size_t window);

 private:
  struct KnownGain {
    Amounts amounts;
    std::size_t sharers = 0;
    std::vector<float> by_period;
  };
  struct Part {
    std::size_t first_period = 0;
    std::size_t periods = 0;
    std::vector<KnownGain> gains;
  };

  std::size_t window_of(std::size_t period) const;
  /// Where a window begins in the series that are being judged.
  std::size_t offset_of(std::size_t window) const;
  std::vector<float> replay(const Fix& fix, std::size_t window);

  Windows& windows_;
  std::vector<Part> parts_;  ///< For each window.
  std::size_t first_judged_ = 0;
};

}  // namespace dprof::analysis
