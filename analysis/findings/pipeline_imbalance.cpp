// Stages of a pipeline that have more work than the others in every iteration.

#include <fmt/format.h>

#include <algorithm>

#include "analysis/findings/rule.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

class PipelineImbalanceRule : public Rule {
 public:
  std::vector<Finding> finish(const RunContext& context) override {
    if (!context.blame.heavy_stages) {
      return {};
    }
    const StragglerGroup& heavy = *context.blame.heavy_stages;
    const Side side = heavy.worst().side;
    Finding finding{.kind = "pipeline_imbalance",
                    .ranks = context.ranks_of(heavy.ranks),
                    .cause = side == Side::kHost ? "host" : "gpu",
                    .advice =
                        "Move layers from this stage to lighter ones. The first and last "
                        "stages also carry the input, the embedding and the loss."};
    if (!context.set_gain(finding, heavy.gain, heavy.basis())) {
      return {};
    }
    // Layers can be moved, but not removed.
    context.set_gain(finding, heavy.spread_gain.value_or(heavy.gain), heavy.basis());
    const std::vector<Role>& stages = context.blame.roles.all;
    const std::string_view each_step = context.has_iterations ? " in a step" : "";
    const Series& excess = heavy.worst().ns;
    std::size_t heaviest = 0;
    std::string times;
    for (std::size_t stage = 0; stage < stages.size(); ++stage) {
      heaviest = std::ranges::binary_search(stages[stage], heavy.worst().rank) ? stage : heaviest;
      const Series typical = typical_of(context.blame.own_time.of(stages[stage], side));
      times += (stage == 0 ? "" : ", ") +
               duration(context.has_iterations ? lower_median(typical) : sum_of(typical));
    }
    finding.evidence = {fmt::format("the stages' work{}, in order: {}", each_step, times)};
    finding.message = fmt::format(
        "Stage {} of the pipeline (rank{} {}) has {} more {} work{} than the typical "
        "stage; spreading it over all stages saves {}.",
        heaviest, stages[heaviest].size() == 1 ? "" : "s",
        format_ranks(context.ranks_of(stages[heaviest])),
        duration(context.has_iterations ? excess[example_iteration(heavy.worst())]
                                        : sum_of(excess)),
        side == Side::kHost ? "host" : "GPU", each_step, saving(finding));
    return {finding};
  }
};

}  // namespace

std::unique_ptr<Rule> pipeline_imbalance() {
  return std::make_unique<PipelineImbalanceRule>();
}

}  // namespace dprof::analysis::findings
