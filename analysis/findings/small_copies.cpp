// Many copies so small that each costs its call and little else.

#include <fmt/format.h>

#include "analysis/findings/rule.h"

namespace dprof::analysis::findings {

std::vector<Finding> small_copies(const Case& job) {
  // A few, for scalars and indices, are part of any step.
  constexpr double kManyCopies = 16;
  const std::optional<HabitTotal> copies = job.habit(graph::CostKind::kSmallCopy);
  if (!copies || job.per_iteration(copies->count) < kManyCopies) {
    return {};
  }
  Finding finding{.kind = "small_copies",
                  .ranks = copies->ranks,
                  .advice =
                      "Pack them into one buffer and copy that once, or keep the values on "
                      "the GPU."};
  const graph::Scenario packed = job.without(graph::CostKind::kSmallCopy, 1 / kManyCopies);
  if (!job.price(finding, job.replay.gain(packed))) {
    return {};
  }
  finding.message =
      fmt::format("A rank makes {}; packing them saves {}.",
                  job.each_step(copies->count, "copies of under 64 KiB"), saving(finding));
  finding.evidence = {"they take host and GPU together " + job.each_step(copies->ns)};
  return {finding};
}

}  // namespace dprof::analysis::findings
