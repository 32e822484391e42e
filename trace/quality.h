// The table of quality counters: every loss, repair and guess that a report can disclose.
#pragma once

#include <string_view>

namespace dprof {

struct QualityCounter {
  std::string_view name;     ///< Its key under "quality" in the JSON report.
  std::string_view meaning;  ///< Completes "N …".
  std::string_view remedy;   ///< "" if there is nothing to do.
  bool warns;  ///< Whether it can make a figure wrong, so that the text report says it.
};

/// Events that were produced and not stored. Whatever drops one adds to this counter.
constexpr std::string_view kLostEvents = "lost_events";
/// Events removed to keep a run under its size limit. They are not counted as lost.
constexpr std::string_view kEvictedEvents = "evicted_events";

/// Null for a counter that this release does not know, which reports then show by its name.
const QualityCounter* find_quality_counter(std::string_view name);

}  // namespace dprof
