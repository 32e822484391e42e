#include "analysis/reduce/gloo_waits.h"

#include <algorithm>

#include "trace/names.h"

namespace dprof::analysis {

std::vector<GlooWaits::Sign> GlooWaits::signs_in(const Batch& batch) const {
  std::vector<Sign> signs;
  for (const Range& range : batch.ranges) {
    const bool is_programs = range.kind == RangeKind::kNvtx || range.kind == RangeKind::kOperator ||
                             range.kind == RangeKind::kAnnotation;
    const std::string& name = batch.strings[range.name];
    // One such as `wait_tensor` is no work.
    if (is_programs && !workers_.contains(range.thread) && !name.starts_with(kGlooPrefix) &&
        name.find("wait") == std::string::npos) {
      signs.push_back({{range.start, range.end}});
    }
  }
  for (const CudaCall& call : batch.cuda_calls) {
    // Watchdogs query events whatever the host does.
    if (call.kind != CudaCallKind::kOther && !workers_.contains(call.thread)) {
      signs.push_back({{call.start, call.end}});
    }
  }
  for (const MpiCall& call : batch.mpi_calls) {
    signs.push_back({{call.start, call.end}});
  }
  for (const Operation& operation : batch.operations) {
    if (operation.library == Library::kGloo) {
      signs.push_back({{operation.time, operation.time}, true});
    }
  }
  std::ranges::stable_sort(signs, {}, [](const Sign& sign) { return sign.interval.start; });
  return signs;
}

void GlooWaits::end_silence(LocalTime time) {
  if (open_until_.empty() && last_sign_ < time && time - silence_.end > silence_.length()) {
    silence_ = {last_sign_, time};
  }
  last_sign_ = time;
}

void GlooWaits::advance(LocalTime time) {
  while (!open_until_.empty() && *open_until_.begin() <= time) {
    last_sign_ = *open_until_.begin();
    open_until_.erase(open_until_.begin());
  }
  end_silence(time);
}

void GlooWaits::add(const Sign& sign) {
  advance(sign.interval.start);
  if (sign.starts_operation) {
    open_until_.clear();
    silence_ = {sign.interval.start, sign.interval.start};
  } else {
    open_until_.insert(sign.interval.end);
  }
}

std::vector<GlooWait> GlooWaits::add(const Batch& batch) {
  for (const Operation& operation : batch.operations) {
    if (operation.library == Library::kGloo) {
      in_flight_[operation.id] = operation.function;
      // Sends and receives run on the thread that calls them.
      if (!is_point_to_point(operation.function)) {
        workers_.insert(operation.thread);
      }
    }
  }
  if (in_flight_.empty()) {
    return {};
  }
  const std::vector<Sign> signs = signs_in(batch);
  auto sign = signs.begin();
  std::vector<GlooWait> waits;
  for (const Completion& completion : batch.completions) {
    if (const auto ended = in_flight_.extract(completion.operation)) {
      const LocalTime end = completion.time;
      for (; sign != signs.end() && sign->interval.start <= end; ++sign) {
        add(*sign);
      }
      advance(end);
      const bool waited = silence_.length() > end - silence_.end;
      waits.push_back(
          {waited ? silence_ : LocalInterval{end, end}, completion.operation, ended.mapped()});
      silence_ = {end, end};
    }
  }
  std::for_each(sign, signs.end(), [&](const Sign& rest) { add(rest); });
  return waits;
}

}  // namespace dprof::analysis
