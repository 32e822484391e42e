// Finds the copies in which NCCL ran a collective on the GPU's copy engines, with no kernel.
//
// They are the copies between devices that the calling thread issues next. The members first wait
// for each other in a way that leaves no record, so a span starts when the GPU was ready for it.
#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "analysis/reduce/call_log.h"
#include "analysis/reduce/reduce_rank.h"

namespace dprof::analysis {

/// For one process, whose batches come in order.
class CopyCollectives {
 public:
  CopyCollectives(const Process& process, RankSummary& summary, CallLog& calls);

  /// The batch's operations are the last that `calls` was given. Returns a part for each of its
  /// copies, or none at all if no collective has run in copies.
  std::vector<CopiedSpan> add(const Batch& batch);

 private:
  struct Issuing {
    std::uint32_t call = 0;
    bool has_copies = false;
  };

  void note_issued_copies(const Batch& batch);
  void note_call(const CudaCall& call);
  /// When the work that was issued before the copy had ended.
  LocalTime ready_for(const MemoryOp& copy, const Batch& batch) const;

  RankSummary& summary_;
  CallLog& calls_;
  std::set<CommunicatorId> lone_;  ///< With one member, for which NCCL only copies locally.
  std::map<ThreadId, Issuing> issuing_;
  std::unordered_map<Correlation, std::pair<std::uint32_t, LocalTime>> issued_;
  LocalTime earlier_work_end_ = LocalTime::min();  ///< Of earlier batches and collectives.
};

}  // namespace dprof::analysis
