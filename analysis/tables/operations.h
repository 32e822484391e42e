// Sums up the matched operations: how many, how fast, and who waited for whom.
#pragma once

#include "analysis/model/running_median.h"
#include "analysis/tables/selection.h"
#include "analysis/waits/waits.h"

namespace dprof::analysis {

class OperationTable {
 public:
  void add(const Job& job, const AwaitedRows& awaited, const Selection& selection);
  /// Fills the operations, all-to-alls and waits of a result that has all of its rows.
  void finish(Result& result) const;

 private:
  struct Kind {
    OperationSummary summary;
    RunningMedian transfer_ns;
    RunningMedian bandwidth_gbps;
    double total_ns = 0;
    double wait_ns = 0;
    std::int64_t iterations = 0;  ///< In which it occurs.
    int last_iteration = -1;

    void add(const Kind& other);
    OperationSummary summarised() const;
  };
  /// The operations with one communicator and function.
  struct Sizes {
    std::map<std::optional<std::int64_t>, Kind> fixed;
    Kind varying;
  };

  void add_collectives(const Job& job, const Selection& selection);
  void add_pairs(const Job& job, const Collective& collective);
  void add_waits(const Job& job, const AwaitedRows& awaited, const Selection& selection);
  bool is_rare(const Kind& kind) const;

  std::map<std::pair<CommunicatorId, Function>, Sizes> operations_;
  std::int64_t iterations_ = 0;
  std::map<std::string, std::map<std::pair<Rank, Rank>, std::int64_t>> pair_bytes_;
  std::vector<std::map<RowIndex, Nanos>> waits_;  ///< By waiter, and then by the awaited row.
};

/// Rows are those of the narrowed result.
void for_each_collective(const Job& job, const Selection& selection,
                         const std::function<void(const CollectiveView&)>& visit);

}  // namespace dprof::analysis
