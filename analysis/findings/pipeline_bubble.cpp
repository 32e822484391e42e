// The time for which a pipeline's stages idle while it fills and drains. The budget measures it.

#include <fmt/format.h>

#include "analysis/findings/rule.h"
#include "analysis/match/microbatches.h"

namespace dprof::analysis::findings {
namespace {

/// Every pipeline has a bubble. This is that of 4 stages with 27 microbatches.
constexpr double kBubbleShare = 0.10;

class PipelineBubbleRule : public Rule {
 public:
  std::vector<Finding> finish(const RunContext& context) override {
    if (!context.has_iterations || !context.result.steady) {
      return {};
    }
    const Budget& budget = context.result.steady->budget;
    const auto bubble_ns = static_cast<double>(budget.bubble_ns.value_or(0));
    const double steps = context.bases.steps(Basis::kSteady);
    const double share = context.share_of_step(bubble_ns * steps);
    if (share < kBubbleShare) {
      return {};
    }
    Finding finding{.kind = "pipeline_bubble",
                    .ranks = context.ranks,
                    .advice =
                        "Split each batch into more microbatches, or use an interleaved schedule "
                        "or fewer stages. --what-if microbatches=N prices other numbers."};
    const std::optional<int> count = context.result.parallelism.microbatches;
    // A pipeline has at least a microbatch for each stage, or it would never be full.
    const double cost_ns =
        shrinkable_ns(static_cast<double>(context.result.steady->mean_step_ns), bubble_ns,
                      static_cast<double>(budget.exposed_transfer_ns.value_or(0)),
                      count.value_or(static_cast<int>(context.blame.roles.all.size())));
    context.set_gain(finding, share_of_bubble_removed(1, 2) * cost_ns * steps);
    finding.message = fmt::format(
        "The pipeline idles for {:.0f}% of a step while it fills and drains, with {} stages{}. {} "
        "microbatches save up to {}.",
        100 * share, context.blame.roles.all.size(),
        count ? fmt::format(" and {} microbatch{}", *count, *count == 1 ? "" : "es") : "",
        count ? std::to_string(2 * *count) : "Twice as many", saving(finding));
    finding.evidence = {
        fmt::format("even the busiest stage waits for {} a step", duration(bubble_ns)),
        "the gain is an upper bound: smaller microbatches usually compute more slowly"};
    return {finding};
  }
};

}  // namespace

std::unique_ptr<Rule> pipeline_bubble() {
  return std::make_unique<PipelineBubbleRule>();
}

}  // namespace dprof::analysis::findings
