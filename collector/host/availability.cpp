#include "collector/host/availability.h"

#include <unistd.h>

#include "collector/host/counter_source.h"
#include "collector/host/perf_stream.h"
#include "collector/host/pm/sampler.h"
#include "trace/metrics.h"

namespace dprof::collector {

std::vector<Availability> check_host_sources() {
  std::vector<Availability> checks;
  for (const CounterSourceKind& kind : counter_source_kinds()) {
    try {
      checks.push_back({std::string(kind.name), true, kind.open({})->found()});
    } catch (const Unavailable& absence) {
      checks.push_back({std::string(kind.name), false, absence.what(), absence.remedy()});
    }
  }
  try {
    const PerfStream trial(getpid(), {.stacks = true, .thread_states = true}, 0);
    checks.push_back({"cpu_samples", true, "perf_event_open is allowed"});
    checks.push_back({"thread_states", true, "exact, from context switches"});
  } catch (const Unavailable& absence) {
    checks.push_back({"cpu_samples", false, absence.what(), absence.remedy()});
    checks.push_back({"thread_states", true, "approximate, from /proc", absence.remedy()});
  }
  return checks;
}

Availability check_gpu_counters(const std::string& cupti_path) {
  const std::string source(metric::kGpuCountersSource);
  try {
    pm::Sampler sampler(cupti_path);
    sampler.burst([] {});
    return {source, true, "--gpu-counters can sample this " + sampler.chip()};
  } catch (const Unavailable& absence) {
    return {source, false, absence.what(), absence.remedy()};
  }
}

}  // namespace dprof::collector
