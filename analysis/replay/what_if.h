// Answers --what-if: one change, or several joined by "+", such as "rank=3+comm=2x".
#pragma once

#include <functional>

#include "analysis/replay/replay.h"
#include "trace/units.h"

namespace dprof::analysis {

class WhatIf {
 public:
  /// The changes that only blame can make, since it knows each rank's peers.
  struct PeerChanges {
    std::function<void(RankIndex, Scenario&)> remove_excess;
    std::function<void(Scenario&)> balance;
    /// Of a pipeline: its microbatches, if they are known, and what shrinks with their size
    /// in each period.
    std::optional<int> microbatches;
    std::vector<float> shrinkable_ns;
  };

  /// Throws UsageError for a question that is malformed, or names none of `ranks`.
  WhatIf(std::string question, const std::vector<Rank>& ranks);

  /// `first_period` is the index in the run of the graph's first.
  void add(const Job& job, const Graph& graph, const Replay& replay, std::size_t first_period,
           const PeerChanges& peers);
  /// Throws UsageError if no window had the kernel or the pipeline that the question names.
  WhatIfAnswer answer(const Bases& run) const;

 private:
  /// Of some ranks, some kernels, one kind of node, the microbatches, or the balance of all.
  struct Change {
    std::string text;
    std::optional<NumberSet> ranks;
    std::string kernel;
    NodeKind kind = NodeKind::kHost;
    double remaining = 1;
    int microbatches = 0;
    bool balances = false;
    bool has_applied = false;
  };

  static Change parse(std::string_view text, const std::vector<Rank>& ranks);

  std::string question_;
  std::vector<Change> changes_;
  std::vector<float> gain_by_period_;
};

}  // namespace dprof::analysis
