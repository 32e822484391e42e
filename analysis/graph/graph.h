// The dependency graph of a whole job, on the aligned clock. It has no cycle.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/graph/rank_graph.h"
#include "analysis/job.h"

namespace dprof::analysis::graph {

/// A number for each rank in each iteration.
class RankTable {
 public:
  RankTable() = default;
  RankTable(std::size_t ranks, std::size_t iterations)
      : iterations_(iterations), values_(ranks * iterations) {}

  std::span<double> operator[](RankIndex rank) {
    return {values_.data() + rank * iterations_, iterations_};
  }
  std::span<const double> operator[](RankIndex rank) const {
    return {values_.data() + rank * iterations_, iterations_};
  }

 private:
  std::size_t iterations_ = 0;
  std::vector<double> values_;
};

struct Graph {
  /// Each rank's steps in turn, with every step's inputs on that rank before it; then the meetings.
  std::vector<Step> steps;
  std::vector<StepId> first_step;  ///< For each rank, and lastly for the meetings.
  std::vector<StepId> order;       ///< Of all steps: each comes after its inputs.

  std::vector<std::vector<StepLane>> lanes;  ///< For each rank.
  std::vector<std::vector<ExchangeSteps>> exchanges;
  std::vector<Label> labels;
  std::vector<Cost> costs;

  std::vector<StepId> members;                  ///< Of each meeting in turn.
  std::vector<std::uint32_t> first_member{0U};  ///< For each meeting, and one more.

  /// The iterations, or one period for a run that has none.
  std::vector<AlignedInterval> periods;
  /// Those that ranks captured in full, at least half as many as any other. Findings cover these.
  std::vector<int> detailed;
  /// How long after most others a rank reached its exchanges, beyond doubt about the clocks.
  RankTable lateness_ns;
  std::int64_t dropped_edges = 0;

  std::size_t rank_count() const { return lanes.size(); }
  bool is_detailed(int period) const;
  /// Of the detailed periods.
  Nanos length_ns() const;
  /// A detailed one of median length.
  int typical_period() const;
  /// Not for meetings.
  RankIndex rank_of(StepId step) const;
  std::span<const Step> steps_of(RankIndex rank) const {
    return {steps.data() + first_step[rank], steps.data() + first_step[rank + 1]};
  }
  std::span<const StepId> members_of(StepId meeting) const {
    const std::size_t index = meeting - first_step.back();
    return {members.data() + first_member[index], members.data() + first_member[index + 1]};
  }
  bool on_gpu(RankIndex rank, const Step& step) const {
    return lanes[rank][step.lane].device != kUnknown;
  }
  /// The steps of a member's exchange; none if it was not seen.
  ExchangeSteps steps_of(const Job& job, EntryRef member) const;
  using RankStep = std::pair<RankIndex, StepId>;
  /// Replaces `transfers` with the transfer steps of the operation's members.
  void gather_transfers(const Job& job, const JointOperation& operation,
                        std::vector<RankStep>& transfers) const;
  const std::string& name_of(const Step& step) const { return labels[step.label].name; }
  /// Counts it in the step's iteration, if it has one. Being early counts as nothing.
  void add_lateness(RankIndex rank, StepId step, Nanos late_ns);
};

/// The job's iterations that the rank captured in full. One that follows a missing one has taken in
/// that one's work, and is left out.
std::vector<int> whole_iterations(const RankSummary& rank);

/// Takes the steps of the other periods out of any iteration, so that no fix is priced on them.
void keep_to_detailed_periods(Graph& graph);

/// Puts the ranks on one clock and ties each transfer to the peers that it waited for.
Graph join_graphs(const Job& job, std::vector<RankGraph> ranks, const Result& result);

}  // namespace dprof::analysis::graph
