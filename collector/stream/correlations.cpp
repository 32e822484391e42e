#include "collector/stream/correlations.h"

#include <algorithm>
#include <span>

namespace dprof::collector {
namespace {

constexpr Correlation kWrap = Correlation{1} << 32;

/// The one with these low bits that lies less than `reach` before `newest`, or else after it.
Correlation near(Correlation newest, Correlation low_bits, Correlation reach) {
  const Correlation behind = (newest - low_bits) % kWrap;
  return behind < reach && behind < newest ? newest - behind : newest + (kWrap - behind) % kWrap;
}

}  // namespace

void Correlations::mark(const Batch& batch) {
  calls_ = batch.cuda_calls.size();
  operations_ = batch.operations.size();
  kernels_ = batch.kernels.size();
  memory_ops_ = batch.memory_ops.size();
  syncs_ = batch.syncs.size();
}

void Correlations::widen(Batch& batch) {
  for (CudaCall& call : std::span(batch.cuda_calls).subspan(calls_)) {
    follow(call.correlation);
  }
  for (Operation& operation : std::span(batch.operations).subspan(operations_)) {
    if (operation.library == Library::kNccl) {
      follow(operation.correlation);
    }
  }
  const auto place_all = [this](auto& rows, std::size_t first) {
    for (auto& row : std::span(rows).subspan(first)) {
      place(row.correlation);
    }
  };
  place_all(batch.kernels, kernels_);
  place_all(batch.memory_ops, memory_ops_);
  place_all(batch.syncs, syncs_);
}

// The host's rows come promptly, but between captures the count can run far ahead unseen.
void Correlations::follow(Correlation& correlation) {
  if (correlation != 0) {
    correlation = near(newest_, correlation, kWrap / 64);
    newest_ = std::max(newest_, correlation);
  }
}

void Correlations::place(Correlation& correlation) const {
  if (correlation != 0) {
    correlation = near(newest_, correlation, kWrap / 2);
  }
}

}  // namespace dprof::collector
