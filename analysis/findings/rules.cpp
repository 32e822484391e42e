// The table of finding rules. Each is defined in the file of its name.
#include <fmt/format.h>

#include "analysis/findings/rule.h"

#define DPROF_RULES(RULE)           \
  RULE(straggler)                   \
  RULE(pipeline_imbalance)          \
  RULE(pipeline_bubble)             \
  RULE(slow_steps)                  \
  RULE(slow_steps_between_captures) \
  RULE(jitter)                      \
  RULE(slow_link)                   \
  RULE(detour)                      \
  RULE(slow_collective)             \
  RULE(small_messages)              \
  RULE(exposed_comm)                \
  RULE(launch_bound)                \
  RULE(gpu_starved)                 \
  RULE(needless_sync)               \
  RULE(pageable_copies)             \
  RULE(small_copies)                \
  RULE(allocation_in_loop)          \
  RULE(inefficient_kernel)          \
  RULE(bank_conflicts)              \
  RULE(low_occupancy)

namespace dprof::analysis::findings {

#define DPROF_DECLARE_RULE(name) std::unique_ptr<Rule> name();
DPROF_RULES(DPROF_DECLARE_RULE)

std::vector<std::unique_ptr<Rule>> all_rules() {
  std::vector<std::unique_ptr<Rule>> rules;
#define DPROF_ADD_RULE(name) rules.push_back(name());
  DPROF_RULES(DPROF_ADD_RULE)
  return rules;
}

std::vector<Finding> conclude(const std::vector<std::unique_ptr<Rule>>& rules,
                              const RunContext& context) {
  const Periods& run = context.periods;
  const AlignedInterval typical = run.periods[context.bases.typical_period(run)];
  std::vector<Finding> all;
  for (const auto& rule : rules) {
    for (Finding& finding : rule->finish(context)) {
      if (finding.iterations.empty() && context.has_iterations) {
        finding.iterations = run.detailed;
      }
      for (int& period : finding.iterations) {
        period = run.iteration_of(period);
      }
      if (finding.gain_ns && !finding.covers_all_steps && context.has_iterations &&
          run.detailed.size() < run.periods.size()) {
        finding.evidence.push_back(
            fmt::format("the gain covers only the iterations with full detail: {} of {}",
                        run.detailed.size(), run.periods.size()));
      }
      if (!finding.example && run.length_ns() > 0) {
        finding.example =
            context.has_iterations ? typical : hull(run.periods.front(), run.periods.back());
      }
      all.push_back(std::move(finding));
    }
  }
  return all;
}

}  // namespace dprof::analysis::findings
