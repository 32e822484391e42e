// Time by which a rank was slower than its peers, and the nodes in which that time lies.
#pragma once

#include "analysis/blame/own_time.h"
#include "analysis/replay/replay.h"

namespace dprof::analysis {

/// Time by which a rank's host or GPU was slower than it should be, in each period.
struct Excess {
  RankIndex rank = 0;
  Side side = Side::kHost;
  Series ns;
  std::optional<RankIndex> peer;  ///< A rank to compare it with.
  bool is_persistent = false;     ///< It is in most periods, and so part of the usual step.
  /// The short names of the kernels that it consists of, if that is known. Ascending.
  std::vector<std::string> kernels;
  bool is_throughout = false;  ///< All the rank's work is slower alike, whatever its peer's is.
};

/// The excess, in the periods in which `times` are known.
Series where_known(Series excess, const Series& times);
std::vector<int> late_iterations(const Excess& excess);
/// The iteration in which an excess is of its usual size.
int example_iteration(const Excess& excess);

/// The part of an excess that lies in one node.
struct Overrun {
  NodeId node = kNoNode;
  double ns = 0;
};

/// Finds the nodes that hold the excess, by comparing the rank with its peer between the same two
/// calls and within the same range.
std::vector<Overrun> locate(const Graph& graph, const Excess& excess);

/// The scenario in which these overruns did not happen.
void remove_delay(std::span<const Overrun> overruns, Scenario& scenario);

}  // namespace dprof::analysis
