// Ranks whose own time makes the others wait. `blame/` decides who, and
// `straggler_account.h` says what they were doing.

#include <fmt/format.h>

#include <algorithm>

#include "analysis/findings/straggler_account.h"
#include "analysis/findings/uneven_work.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

std::string when_late(const RunContext& context, const std::vector<int>& iterations) {
  if (!context.has_iterations || context.periods.periods.size() < 2) {
    return "";
  }
  const std::vector<int>& all = context.periods.detailed;
  const std::vector<int>& settled = context.bases.periods(Basis::kSettled);
  const std::string_view judged =
      all.size() < context.periods.periods.size() ? " with full detail" : "";
  if (std::ranges::includes(iterations, settled) && settled.size() > 1) {
    return fmt::format(" in every step{}", judged);
  }
  const int first = context.periods.iteration_of(iterations.front());
  if (iterations.size() == 1) {
    return fmt::format(" in iteration {}", first);
  }
  if (iterations.front() == all[all.size() - iterations.size()]) {
    return fmt::format(" in every step{} from iteration {} on", judged, first);
  }
  return fmt::format(" in {} of {} steps{}", iterations.size(), all.size(), judged);
}

/// A persistent excess counts only its usual size in warm-up and beside another delay. Such an
/// iteration is no example of it.
Excess as_recorded(const Blame& blame, const Excess& excess) {
  if (!excess.is_persistent) {
    return excess;
  }
  const Series recorded = blame.excess_of(excess.rank, excess.side).ns;
  Excess plain = excess;
  for (int period = 0; period < std::ssize(recorded); ++period) {
    if (!blame.bases.holds(Basis::kSettled, period) ||
        recorded[period] > 1.01 * excess.ns[period]) {
      plain.ns[period] = 0;
    }
  }
  return sum_of(plain.ns) > 0 ? plain : excess;
}

Finding describe_stragglers(const RunContext& context, const StragglerGroup& group) {
  const Excess& excess = group.worst();
  const bool host = excess.side == Side::kHost;
  const Example example = context.delays.example(as_recorded(context.blame, excess));
  const int iteration = example.iteration;
  Finding finding{.kind = "straggler",
                  .ranks = context.ranks_of(group.ranks),
                  .cause = host ? "host" : "gpu",
                  .iterations = context.has_iterations ? group.iterations : std::vector<int>{},
                  .example = context.periods.periods[iteration]};
  context.set_gain(finding, group.gain, group.basis());
  const double own_ns = context.blame.own_time.of(excess.rank, excess.side)[iteration];
  finding.evidence.push_back(
      fmt::format("{}{} has {} of {} work where {} is usual, not counting any wait{}",
                  context.has_iterations
                      ? fmt::format("in iteration {}, ", context.periods.iteration_of(iteration))
                      : "",
                  name_of_rank(context, excess.rank), duration(own_ns), host ? "host" : "GPU",
                  duration(own_ns - excess.ns[iteration]), scope_of(example)));

  std::vector<Overrun> overruns = locate(example.window.graph, example.excess);
  std::ranges::stable_sort(overruns, std::greater(), &Overrun::ns);
  const Account account = overruns.empty() ? Account{}
                                           : (host ? account_for_host : account_for_gpu)(
                                                 context, example, overruns, finding);
  const bool one = finding.ranks.size() == 1;
  const std::string who =
      one ? fmt::format("Rank {}'s {} is", finding.ranks.front().value, host ? "host" : "GPU")
          : fmt::format("The {} of ranks {} are up to", host ? "hosts" : "GPUs",
                        format_ranks(finding.ranks));
  const double late_ns = context.has_iterations ? excess.ns[iteration] : sum_of(excess.ns);
  finding.message =
      fmt::format("{} {} late{}{}; fixing {} saves {}", who, duration(late_ns), account.place,
                  when_late(context, group.iterations), one ? "it" : "them", saving(finding));
  if (Finding joint; group.is_hidden) {
    context.set_gain(joint, context.blame.joint_gain, group.basis());
    finding.message += fmt::format(" alone, and {} with the other stragglers", saving(joint));
  }
  if (!one && !account.sentence.empty()) {
    finding.message += ". The latest is " + name_of_rank(context, excess.rank);
  }
  finding.message += "." + account.sentence;
  if (Finding spread; group.spread_gain && account.may_be_work) {
    context.set_gain(spread, *group.spread_gain, group.basis());
    spread = spread.leading_pct() < finding.leading_pct() ? spread : finding;
    finding.message += fmt::format(
        " If that work must be done, spreading it over the ranks saves {}.", saving(spread));
  }
  blame_the_router(context, group, example, finding);
  if (context.result.quality.lost_events > 0) {
    finding.evidence.emplace_back("events were lost, so the gain is less certain");
  }
  if (context.blame.is_time_sliced()) {
    finding.message +=
        fmt::format(" The ranks {}share a GPU, whose time slices distort the gain.",
                    context.blame.gpu_sharing == GpuSharing::kTimeSlices ? "" : "seem to ");
  } else if (context.blame.gpu_sharing == GpuSharing::kSideBySide) {
    finding.evidence.emplace_back(kSideBySideCaveat);
  }
  return finding;
}

class StragglerRule : public Rule {
 public:
  std::vector<Finding> finish(const RunContext& context) override {
    std::vector<Finding> found;
    for (const StragglerGroup& group : context.blame.stragglers) {
      found.push_back(describe_stragglers(context, group));
    }
    return found;
  }
};

}  // namespace

std::unique_ptr<Rule> straggler() {
  return std::make_unique<StragglerRule>();
}

}  // namespace dprof::analysis::findings
