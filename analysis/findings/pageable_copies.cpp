// Copies from or to pageable memory, which go through a staging buffer and block the host.

#include <fmt/format.h>

#include "analysis/findings/rule.h"

namespace dprof::analysis::findings {

std::vector<Finding> pageable_copies(const Case& job) {
  // Pinned memory reaches at least twice the bandwidth on any current PCIe link.
  constexpr double kRemaining = 0.5;
  const std::optional<HabitTotal> copies = job.habit(graph::CostKind::kPageableCopy);
  if (!copies) {
    return {};
  }
  graph::Scenario scenario = job.without(graph::CostKind::kPageableCopy, kRemaining);
  std::vector<bool> pageable(job.graph.steps.size());
  for (const graph::Cost& cost : job.graph.costs) {
    pageable[cost.step] = pageable[cost.step] || cost.kind == graph::CostKind::kPageableCopy;
  }
  for (graph::StepId id = 0; id < pageable.size(); ++id) {
    const graph::Step& step = job.graph.steps[id];
    if (step.kind == graph::StepKind::kSync && step.cause != graph::kNoStep &&
        pageable[step.cause] && job.graph.name_of(step).find("Async") != std::string::npos) {
      scenario.release(id);
    }
  }
  Finding finding{.kind = "pageable_copies",
                  .ranks = copies->ranks,
                  .advice =
                      "Pin the host buffers (pin_memory=True, cudaHostAlloc) and copy with "
                      "non_blocking=True, best on a stream of its own."};
  if (!job.price(finding, job.gain_beyond_stragglers(scenario))) {
    return {};
  }
  finding.message = fmt::format("Copies of pageable memory take {}; pinning it saves about {}.",
                                job.each_step(copies->ns), saving(finding));
  finding.evidence = {job.each_step(copies->count, "such copies") +
                      ", priced at twice their bandwidth and without blocking the host"};
  return {finding};
}

}  // namespace dprof::analysis::findings
