#include "analysis/reduce/last_seen.h"

#include <algorithm>

namespace dprof::analysis {
namespace {

/// What is open is repeated about once a second, so what has been quiet for longer has ended.
constexpr Nanos kOpenRangeSilence = 2500 * kMillisecond;

}  // namespace

template <class Row>
void LastSeenLog::note_finished(const std::vector<Row>& rows, const StringTable& strings) {
  const auto last = std::ranges::max_element(rows, {}, &Row::end);
  if (last != rows.end() && (!finished_ || last->end > finished_->interval.end)) {
    finished_ = {{last->start, last->end}, strings[last->name]};
  }
}

void LastSeenLog::add(const Batch& window) {
  note_finished(window.ranges, window.strings);
  note_finished(window.mpi_calls, window.strings);
  note_finished(window.cuda_calls, window.strings);
  if (!window.heartbeats.empty()) {
    heartbeat_ = std::max(heartbeat_.value_or(LocalTime::min()), window.heartbeats.back().time);
  }
  for (const OpenRange& range : window.open_ranges) {
    const LocalTime start = range.time - range.open_for_ns;
    open_[range.thread][{start, range.name}] = {{start, range.time}, window.strings[range.name]};
  }
}

LastSeen LastSeenLog::finish(const std::optional<Ending>& ending) const {
  LastSeen seen{.heartbeat = heartbeat_, .ending = ending, .finished = finished_};
  for (const auto& [thread, ranges] : open_) {
    LocalTime latest = LocalTime::min();
    for (const auto& [key, range] : ranges) {
      latest = std::max(latest, range.interval.end);
    }
    for (const auto& [key, range] : ranges) {
      const bool in_last_report = latest - range.interval.end < kOpenRangeSilence / 5;
      if (in_last_report && heartbeat_.value_or(latest) - latest < kOpenRangeSilence) {
        seen.open.push_back(range);
      }
    }
  }
  std::ranges::stable_sort(seen.open, {}, [](const Activity& open) { return open.interval.start; });
  return seen;
}

}  // namespace dprof::analysis
