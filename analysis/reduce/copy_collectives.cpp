#include "analysis/reduce/copy_collectives.h"

#include <algorithm>

#include "trace/names.h"

namespace dprof::analysis {

CopyCollectives::CopyCollectives(const Process& process, RankSummary& summary, CallLog& calls)
    : summary_(summary), calls_(calls) {
  for (const Communicator& communicator : process.facts.communicators) {
    if (communicator.size == 1) {
      lone_.insert(communicator.id);
    }
  }
}

void CopyCollectives::note_call(const CudaCall& call) {
  const auto own = issuing_.find(call.thread);
  if (own == issuing_.end() || call.kind == CudaCallKind::kOther) {
    return;
  }
  const bool orders_streams =
      call.kind == CudaCallKind::kEventRecord || call.kind == CudaCallKind::kStreamWaitEvent;
  if (call.kind == CudaCallKind::kCopy) {
    issued_.try_emplace(call.correlation, own->second.call, call.start);
    own->second.has_copies = true;
  } else if (own->second.has_copies || !orders_streams) {
    issuing_.erase(own);
  }
}

void CopyCollectives::note_issued_copies(const Batch& batch) {
  auto call = batch.cuda_calls.begin();
  const auto advance = [&](LocalTime until) {
    for (; !issuing_.empty() && call != batch.cuda_calls.end() && call->start < until; ++call) {
      note_call(*call);
    }
  };
  auto index = static_cast<std::uint32_t>(summary_.calls.size() - batch.operations.size());
  for (const Operation& operation : batch.operations) {
    if (operation.library == Library::kNccl && operation.correlation == 0 &&
        !is_point_to_point(operation.function) && !lone_.contains(operation.communicator)) {
      advance(operation.time);
      call = std::ranges::lower_bound(batch.cuda_calls, operation.time, {}, &CudaCall::start);
      issuing_[operation.thread] = {index};
    }
    ++index;
  }
  advance(LocalTime::max());
}

LocalTime CopyCollectives::ready_for(const MemoryOp& copy, const Batch& batch) const {
  // Kernels of other streams that were issued later can lie between.
  constexpr int kMostKernelsBack = 64;
  LocalTime ready = earlier_work_end_;
  auto kernel = std::ranges::upper_bound(batch.kernels, copy.start, {}, &Kernel::start);
  for (int back = 0; back < kMostKernelsBack && kernel != batch.kernels.begin(); ++back) {
    --kernel;
    if (kernel->correlation < copy.correlation && kernel->end <= copy.start) {
      ready = std::max(ready, kernel->end);
    }
  }
  return ready;
}

std::vector<CopiedSpan> CopyCollectives::add(const Batch& batch) {
  note_issued_copies(batch);
  std::vector<CopiedSpan> parts(issued_.empty() ? 0 : batch.memory_ops.size());
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const MemoryOp& copy = batch.memory_ops[index];
    const auto issued = issued_.find(copy.correlation);
    if (issued == issued_.end() || !is_timed(copy) ||
        (copy.kind != MemoryOpKind::kPeerToPeer && copy.kind != MemoryOpKind::kDeviceToDevice)) {
      continue;
    }
    const auto [call, time] = issued->second;
    const bool is_first = summary_.calls[call].span == kNoIndex;
    const LocalTime ready = std::min(copy.start, std::max(time, ready_for(copy, batch)));
    const SpanIndex span = calls_.add_copy(call, copy, ready);
    parts[index] = {span, summary_.spans[span].interval.start, is_first};
    earlier_work_end_ = std::max(earlier_work_end_, copy.end);
  }
  if (!batch.kernels.empty()) {
    earlier_work_end_ = std::max(earlier_work_end_, batch.kernels.back().end);
  }
  return parts;
}

}  // namespace dprof::analysis
