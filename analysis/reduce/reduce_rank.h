// Reduces one slice of one rank, a batch of events at a time, on any thread or host.
#pragma once

#include <span>

#include "analysis/model/rank_summary.h"
#include "analysis/reduce/gloo_waits.h"
#include "trace/run.h"

namespace dprof::analysis {

struct Options;
struct RankSurvey;

/// In ReducedWindow::kernel_exchanges: a kernel whose times are unusable. Ignore it.
constexpr SpanIndex kUntimedKernel = kNoIndex - 1;

/// The collective that a copy is a part of, if any.
struct CopiedSpan {
  SpanIndex span = kNoIndex;
  LocalTime start;  ///< Of the span.
  bool is_first = false;
};

/// A batch of WindowReader, with the spans that its events became.
struct ReducedBatch {
  const Batch& events;
  /// For each of `events.kernels`; kNoIndex for a compute kernel.
  std::span<const SpanIndex> kernel_spans;
  /// For each of `events.operations`; kNoIndex unless it runs on the host.
  std::span<const SpanIndex> operation_spans;
  LocalTime horizon;  ///< Every event of the process that starts before this has been given.
  std::span<const CopiedSpan> copy_spans;  ///< For each of `events.memory_ops`, or empty.
  std::span<const GlooWait> gloo_waits;
};

/// Another reduction of the same rank, fed the same batches so that events are decoded once.
class BatchObserver {
 public:
  virtual ~BatchObserver() = default;
  /// The batches that follow are this process's. A rank's own processes come before its helpers.
  virtual void begin_process(const Process& process) = 0;
  virtual void add(const ReducedBatch& batch) = 0;
};

/// `processes` are those of one rank, and not empty. `survey` is null if the slice is the whole
/// rank. `observer` may be null. `borrowed`, unless empty, replaces the rank's own iterations.
RankSummary reduce_rank(std::span<const Process* const> processes, const RankSlice& slice,
                        const RankSurvey* survey, const Options& options, BatchObserver* observer,
                        std::span<const LocalInterval> borrowed = {});

}  // namespace dprof::analysis
