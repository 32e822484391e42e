// What a finding rule is. It sees each window once and keeps sums, and then writes its findings
// from those. A rule is one file here and one line in `rules.cpp`.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "analysis/blame/blame.h"
#include "analysis/findings/phrases.h"
#include "analysis/model/result.h"

namespace dprof::analysis::findings {

/// A window that has some detailed periods.
struct WindowContext {
  WindowContext(const Run& own_run, const Window& window, const Replay& own_replay,
                const Blame& own_blame, const FabricSummary& run_fabric);

  const Run& run;
  const Job& job;
  const Graph& graph;
  const std::vector<Path>& paths;
  const Replay& replay;
  const Blame& blame;  ///< Of this window alone.
  const Bases& bases;
  const FabricSummary& fabric;
  std::vector<Overrun> overruns;  ///< Of its stragglers.

  /// A finding about the usual step counts only what lies in the usual periods.
  const std::vector<int>& usual_periods() const { return bases.periods(bases.usual()); }
  bool is_usual(int period) const { return bases.holds(bases.usual(), period); }
  bool is_usual(const Node& node) const { return is_usual(node.iteration); }
  /// Whether this much time could add to a finding that needs `least_share` of the usual steps.
  bool is_worth_replay(double ns, double least_share = kWorthwhileShare) const;

  Gain gain(const Scenario& change) const { return bases.sum(replay.gain_by_period(change)); }
  double usual_gain(const Scenario& change) const { return gain(change)[bases.usual()]; }
  /// The gain if every collective with a member among `ranks` (all, if it is empty) moved its data
  /// `speedup` times as fast. With `during`, only transfers that touch it change.
  Gain gain_from_faster_transfers(std::span<const Rank> ranks, double speedup,
                                  const Stretches& during = {}) const;
  /// The usual gain that is left once the stragglers are fixed, so that none counts twice.
  double gain_beyond_stragglers(Scenario change) const;
};

/// The whole run, after its last window.
struct RunContext {
  RunContext(const Run& own_run, const Result& whole, const Blame& verdict,
             DelayReplayer& own_delays, Windows& all_windows);

  const Run& run;
  const Result& result;  ///< For its rows, counts, fabric and quality.
  const Blame& blame;
  const Periods& periods;
  const Bases& bases;
  bool has_iterations;
  DelayReplayer& delays;  ///< These two can bring a window back, at the cost of reading it again.
  Windows& windows;
  std::vector<Rank> ranks;  ///< By RankIndex.

  // These take totals over the usual periods.
  double share_of_step(double total_ns) const;
  double per_step(double total) const;
  /// "4.00 ms a step", or just "4.00 ms" in a run without iterations.
  std::string each_step(double total_ns) const;
  std::string each_step(double total, std::string_view things) const;
  std::vector<Rank> ranks_of(std::span<const RankIndex> indices) const;

  // These are false if the gain is under `least_share` of a step: do not report it.
  /// For a finding about the usual step, with its gain in the usual periods.
  bool set_gain(Finding& finding, double gain_ns, double least_share = kWorthwhileShare) const;
  /// For one whose gain was replayed in every period. `basis` is that of its step gain.
  bool set_gain(Finding& finding, Gain gain, Basis basis,
                double least_share = kWorthwhileShare) const;
};

class Rule {
 public:
  virtual ~Rule() = default;

  /// Rules are given a window at the same time, on several threads.
  virtual void add(const WindowContext& /*window*/) {}
  /// A finding lists its iterations as periods, and one that lists none is given all of them. Its
  /// words must name them by `Periods::iteration_of`.
  virtual std::vector<Finding> finish(const RunContext& context) = 0;
};

std::vector<std::unique_ptr<Rule>> all_rules();
std::vector<Finding> conclude(const std::vector<std::unique_ptr<Rule>>& rules,
                              const RunContext& context);

/// Whether the job is seen to run backward passes or an optimizer, so that advice on training fits.
bool is_training(const Graph& graph);
/// The entry of a map that is not empty with the largest value.
template <class Map>
const auto& largest_in(const Map& sums) {
  return *std::ranges::max_element(sums, {}, [](const auto& entry) { return entry.second; });
}

}  // namespace dprof::analysis::findings
