#include "trace/quality.h"

namespace dprof {
namespace {

constexpr QualityCounter kCounters[] = {
    // The run directory
    {kLostEvents, "events were lost", "figures near the gaps may be too low", true},
    {kEvictedEvents, "old events were evicted to keep the run under --max-size", "", false},
    {"damaged_bytes", "bytes of the run are damaged or cut off", "copy the run again", true},
    {"unreadable_segments", "segment files could not be read", "check their permissions", true},
};

}  // namespace

std::span<const QualityCounter> quality_counters() {
  return kCounters;
}

const QualityCounter* find_quality_counter(std::string_view name) {
  for (const QualityCounter& counter : kCounters) {
    if (counter.name == name) {
      return &counter;
    }
  }
  return nullptr;
}

}  // namespace dprof
