#include "analysis/reduce/gloo_waits.h"

#include <algorithm>

#include "trace/names.h"

namespace dprof::analysis {
namespace {

/// A range that ends this soon after an operation was waiting for it, as `wait_tensor` does.
constexpr Nanos kGlooWakeUpNs = 500 * kMicrosecond;

}  // namespace

std::vector<LocalInterval> GlooWaits::signs_in(const Batch& batch) const {
  std::vector<LocalInterval> signs;
  for (const Range& range : batch.ranges) {
    const bool is_programs = range.kind == RangeKind::kNvtx || range.kind == RangeKind::kOperator ||
                             range.kind == RangeKind::kAnnotation;
    if (is_programs && !workers_.contains(range.thread) &&
        !batch.strings[range.name].starts_with(kGlooPrefix)) {
      signs.push_back({range.start, range.end});
    }
  }
  for (const CudaCall& call : batch.cuda_calls) {
    // Watchdogs query events whatever the host does.
    if (call.kind != CudaCallKind::kOther && !workers_.contains(call.thread)) {
      signs.push_back({call.start, call.end});
    }
  }
  for (const MpiCall& call : batch.mpi_calls) {
    signs.push_back({call.start, call.end});
  }
  for (const Operation& operation : batch.operations) {
    if (operation.library == Library::kGloo) {
      signs.push_back({operation.time, operation.time});
    }
  }
  std::ranges::sort(signs, {}, &LocalInterval::start);
  return signs;
}

std::vector<GlooWait> GlooWaits::add(const Batch& batch) {
  for (const Operation& operation : batch.operations) {
    if (operation.library == Library::kGloo) {
      in_flight_[operation.id] = {operation.time, operation.function};
      // Sends and receives run on the thread that calls them.
      if (!is_point_to_point(operation.function)) {
        workers_.insert(operation.thread);
      }
    }
  }
  if (in_flight_.empty()) {
    return {};
  }
  const std::vector<LocalInterval> signs = signs_in(batch);
  auto sign = signs.begin();
  const auto advance = [&](LocalTime time) {
    for (; sign != signs.end() && sign->start <= time; ++sign) {
      last_sign_ = std::max(last_sign_, sign->start);
      open_.push_back(*sign);
    }
    std::erase_if(open_, [&](LocalInterval own) {
      last_sign_ = own.end <= time ? std::max(last_sign_, own.end) : last_sign_;
      return own.end <= time;
    });
  };
  std::vector<GlooWait> waits;
  for (const Completion& completion : batch.completions) {
    if (const auto ended = in_flight_.extract(completion.operation)) {
      const LocalTime start = ended.mapped().first;
      const LocalTime end = completion.time;
      advance(end);
      const bool is_at_work = std::ranges::any_of(open_, [&](LocalInterval own) {
        return own.start > start && own.end > end + kGlooWakeUpNs;
      });
      waits.push_back({{is_at_work ? end : std::min(last_sign_, end), end},
                       completion.operation,
                       ended.mapped().second});
      last_sign_ = std::max(last_sign_, end);
    }
  }
  if (!signs.empty()) {
    advance(signs.back().start);
  }
  return waits;
}

}  // namespace dprof::analysis
