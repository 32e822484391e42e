// Device or pinned memory that is allocated and freed after the first iteration.

#include <fmt/format.h>

#include "analysis/findings/rule.h"

namespace dprof::analysis::findings {

std::vector<Finding> allocation_in_loop(const Case& job) {
  const std::optional<HabitTotal> calls = job.habit(graph::CostKind::kAllocation);
  if (!calls) {
    return {};
  }
  Finding finding{.kind = "allocation_in_loop",
                  .ranks = calls->ranks,
                  .advice =
                      "Allocate once and reuse, or use cudaMallocAsync. In PyTorch, drop "
                      "empty_cache() and try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."};
  graph::Scenario scenario = job.without(graph::CostKind::kAllocation, 0);
  // cudaFree also waits for the whole device.
  for (graph::StepId id = 0; id < job.graph.steps.size(); ++id) {
    const graph::Step& step = job.graph.steps[id];
    if (step.kind == graph::StepKind::kSync && step.iteration > 0 &&
        job.graph.name_of(step).find("Free") != std::string::npos) {
      scenario.release(id);
    }
  }
  if (!job.price(finding, job.replay.gain(scenario))) {
    return {};
  }
  finding.message = fmt::format("Allocating and freeing GPU memory takes {}; reusing it saves {}.",
                                job.each_step(calls->ns), saving(finding));
  finding.evidence = {job.each_step(calls->count, "calls") +
                      ", not counting the first iteration's"};
  return {finding};
}

}  // namespace dprof::analysis::findings
