// A kernel that spends much of its time on bank conflicts in shared memory. Its counters show that,
// so it needs no operator or shapes, which custom kernels lack.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/fabric/kernel_counters.h"
#include "analysis/findings/rule.h"
#include "trace/names.h"
#include "trace/units.h"

namespace dprof::analysis::findings {
namespace {

/// Of a kernel's cycles. Fewer conflicts mostly hide behind its other work.
constexpr double kLeastConflictCyclesPct = 30;
/// A long job is sampled about once a minute, and not every burst counts conflicts.
constexpr Nanos kSampleReach = 180 * kSecond;

class BankConflictRule : public Rule {
 public:
  void add(const WindowContext& window) override {
    fold_samples_near(window);
    for (auto& [name, kernel] : kernels_) {
      const double cycles_pct = kernel.sums.conflict_cycles_pct().value_or(0);
      Scenario scenario(window.graph);
      if (cycles_pct >= kLeastConflictCyclesPct &&
          scenario.scale_kernels(name, 1 - cycles_pct / 100)) {
        kernel.gain_ns += window.gain_beyond_stragglers(scenario);
      }
    }
  }

  std::vector<Finding> finish(const RunContext& context) override {
    std::vector<Finding> all;
    for (const auto& [name, kernel] : kernels_) {
      Finding finding{.kind = "inefficient_kernel",
                      .ranks = {kernel.ranks.begin(), kernel.ranks.end()},
                      .cause = "gpu",
                      .reason = "bank_conflicts"};
      if (kernel.gain_ns > 0 && context.set_gain(finding, kernel.gain_ns)) {
        describe(short_kernel_name(name), kernel.sums, finding);
        all.push_back(std::move(finding));
      }
    }
    return all;
  }

 private:
  struct CountedKernel {
    CounterSums sums;  ///< Of the samples in which it ran alone.
    std::set<Rank> ranks;
    double gain_ns = 0;
  };

  void fold_samples_near(const WindowContext& window) {
    const AlignedInterval near{
        folded_until_.value_or(window.graph.periods.front().start - kSampleReach),
        window.graph.periods.back().end + kSampleReach};
    folded_until_ = near.end;
    for (const Process& process : window.run.processes) {
      if (!process.rank || !has_gpu_samples(process)) {
        continue;
      }
      const LocalInterval local = window.job.clocks[process.clock].to_local(near);
      for (const auto& [key, counters] : fold_gpu_samples(window.run, process, local)) {
        if (counters.alone.conflict_cycles_pct()) {
          kernels_[key.first].sums.merge(counters.alone);
          kernels_[key.first].ranks.insert(*process.rank);
        }
      }
    }
  }

  static void describe(const std::string& name, const CounterSums& sums, Finding& finding) {
    finding.message = fmt::format(
        "{} is bound by shared memory: bank conflicts take {:.0f}% of its cycles. Without them, it "
        "saves up to {}.",
        quoted_name(name), sums.conflict_cycles_pct().value_or(0), saving(finding));
    finding.evidence = {fmt::format(
        "{:.0f}% of its passes through shared memory repeat an access that conflicted, in {}",
        sums.bank_conflict_pct().value_or(0),
        counted(static_cast<std::size_t>(sums.samples()), "sample"))};
    finding.advice = fmt::format(
        "Pad the rows of its shared arrays by one word, or swizzle their indices. To find the "
        "lines, on one rank: ncu --set full --launch-count 1 --kernel-name 'regex:{}' COMMAND",
        ncu_pattern(name));
  }

  std::map<std::string, CountedKernel> kernels_;  ///< By full name.
  std::optional<AlignedTime> folded_until_;
};

}  // namespace

std::unique_ptr<Rule> bank_conflicts() {
  return std::make_unique<BankConflictRule>();
}

}  // namespace dprof::analysis::findings
