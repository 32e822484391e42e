#include "trace/import/origin_links.h"

#include <algorithm>
#include <queue>

namespace dprof::import {

void OriginLinks::add(LocalInterval interval, ThreadId thread, const Scope& scope) {
  if (interval.start < interval.end) {
    scopes_.push_back({interval, thread, scope.sequence, texts_.intern(scope.module),
                       texts_.intern(scope.operator_name), texts_.intern(scope.shapes)});
  }
}

LaunchOrigins OriginLinks::link(std::deque<CallSite> calls) {
  LaunchOrigins origins;
  if (scopes_.empty()) {
    return origins;
  }
  std::ranges::stable_sort(calls, {}, &CallSite::time);
  std::ranges::stable_sort(scopes_, [](const KeptScope& a, const KeptScope& b) {
    return std::tie(a.interval.start, b.interval.end) < std::tie(b.interval.start, a.interval.end);
  });
  OriginTracker tracker;
  using End = std::pair<LocalTime, std::size_t>;
  std::priority_queue<End, std::vector<End>, std::greater<>> ends;
  const auto close_until = [&](LocalTime time) {
    for (; !ends.empty() && ends.top().first <= time; ends.pop()) {
      tracker.close(scopes_[ends.top().second].thread, ends.top().second);
    }
  };
  std::size_t next = 0;
  for (const CallSite& call : calls) {
    for (; next < scopes_.size() && scopes_[next].interval.start <= call.time; ++next) {
      const KeptScope& kept = scopes_[next];
      close_until(kept.interval.start);
      Scope scope{texts_[kept.module], texts_[kept.operator_name], texts_[kept.shapes],
                  kept.sequence};
      if (const std::string_view outer = scope.module.empty() ? "" : tracker.module(kept.thread);
          !outer.empty()) {
        scope.module.insert(0, std::string(outer) + '.');
      }
      tracker.open(kept.thread, next, std::move(scope));
      ends.emplace(kept.interval.end, next);
    }
    close_until(call.time);
    // A runtime call and the driver call inside it can share a correlation.
    if (starts_gpu_work(call.kind) && !origins.by_correlation.contains(call.correlation)) {
      origins.by_correlation[call.correlation] =
          origins.texts.intern(tracker.launch(call.thread).text());
    }
  }
  return origins;
}

}  // namespace dprof::import
