// Gains are of the steady step, and slow steps have a finding of their own.
#include <gmock/gmock.h>

#include "tests/graph/expectations.h"

namespace dprof::simulator {
namespace {

using analysis::Finding;
using analysis::Result;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Fault on_all_ranks(std::vector<int> iterations, Nanos delay_ns) {
  return {FaultKind::kLateHost, {0, 1, 2, 3}, std::move(iterations), delay_ns};
}

double step_gain_ms(const Finding& finding) {
  return static_cast<double>(finding.step_gain_ns.value_or(0)) / kMillisecond;
}

TEST(StepGain, LeavesOutWarmUpAndSlowSteps) {
  JobPlan plan{.iterations = 16, .load_ns = 30 * kMillisecond};
  plan.faults = {{FaultKind::kLateHost, {1}, {}, 20 * kMillisecond}};
  const Result plain = analysed(plan);
  // Under 20 ms, since without the delay a step waits for the slowest of four noisy ranks.
  const double true_gain_ms = static_cast<double>(true_gain(plan)) / 16 / kMillisecond;
  plan.faults.push_back(on_all_ranks({0, 1}, 6 * kSecond));
  plan.faults.push_back(on_all_ranks({9}, 2 * kSecond));
  const Result result = analysed(plan);
  for (const auto& [kind, gain_ms] :
       {std::pair{"straggler", true_gain_ms}, {"gpu_starved", 30.0}}) {
    const Finding finding = found(result, kind).at(0);
    EXPECT_NEAR(step_gain_ms(finding), gain_ms, 1.5) << kind;
    EXPECT_NEAR(finding.leading_pct(), found(plain, kind).at(0).leading_pct(), 1) << kind;
    EXPECT_NEAR(finding.gain_ns.value_or(0), 16 * gain_ms * kMillisecond, 50 * kMillisecond);
    EXPECT_LT(finding.gain_pct.value_or(100), 6) << kind;
  }
}

TEST(StepGain, OfALongDelayIsNotCreditedToARankWithAShortOne) {
  const Result result = analysed({.iterations = 16,
                                  .faults = {{FaultKind::kLateHost, {2}, {}, 900 * kMillisecond},
                                             {FaultKind::kLateHost, {1}, {}, 30 * kMillisecond}}});
  const std::vector<Finding> stragglers = found(result, "straggler");
  ASSERT_EQ(stragglers.size(), 2);
  EXPECT_THAT(stragglers[0].ranks, ElementsAre(Rank{2}));
  EXPECT_THAT(stragglers[1].ranks, ElementsAre(Rank{1}));
  EXPECT_LT(step_gain_ms(stragglers[1]), 35);
}

TEST(StepGain, OfAnOccasionalDelayIsItsMeanAfterWarmUp) {
  const Result result =
      analysed({.iterations = 21,
                .faults = {{FaultKind::kLateHost, {2}, {5, 15}, 200 * kMillisecond},
                           on_all_ranks({0}, 3 * kSecond)}});
  const Finding finding = found(result, "straggler").at(0);
  EXPECT_NEAR(step_gain_ms(finding), 20, 1.5);
  EXPECT_THAT(finding.message, HasSubstr("of the time after warm-up"));
  EXPECT_THAT(found(result, "slow_steps"), IsEmpty());
}

TEST(StepGain, OfARanksCheckpointIsApartFromThatOfItsUsualDelay) {
  const std::vector<Finding> stragglers =
      found(analysed({.iterations = 20,
                      .faults = {{FaultKind::kLateHost, {0}, {}, 10 * kMillisecond},
                                 {FaultKind::kLateHost, {0}, {12}, kSecond}}}),
            "straggler");
  ASSERT_EQ(stragglers.size(), 2U);
  EXPECT_THAT(stragglers[0].iterations, ElementsAre(12));
  EXPECT_NEAR(step_gain_ms(stragglers[1]), 10, 0.5);
}

TEST(StepGain, IsNullWithoutIterations) {
  analysis::Options options;
  options.iteration_range = "none";
  const Finding finding =
      found(analysed({.faults = {{FaultKind::kLateHost, {2}}}}, options), "straggler").at(0);
  EXPECT_FALSE(finding.step_gain_ns || finding.step_gain_pct);
  EXPECT_THAT(finding.message, HasSubstr("of the run"));
}

TEST(SlowSteps, SayWhatRanInThem) {
  JobPlan plan{.iterations = 20, .faults = {on_all_ranks({6, 13}, 500 * kMillisecond)}};
  Finding finding = found(analysed(plan), "slow_steps").at(0);
  EXPECT_THAT(finding.iterations, ElementsAre(6, 13));
  EXPECT_THAT(finding.message, HasSubstr("host work in `load_batch`"));
  EXPECT_NEAR(finding.gain_ns.value_or(0), true_gain(plan), 0.02 * true_gain(plan));

  plan.faults = {{FaultKind::kSlowGpu, {0, 1, 2, 3}, {8}, 0, 5}};
  finding = found(analysed(plan), "slow_steps").at(0);
  EXPECT_EQ(finding.cause, "gpu");
  EXPECT_THAT(finding.message, HasSubstr("more of kernels"));
}

TEST(Starvation, IsNeverLongerThanTheGpusIdle) {
  JobPlan plan{.iterations = 16};
  for (int iteration = 1; iteration < plan.iterations; ++iteration) {
    plan.faults.push_back({FaultKind::kLateHost, {iteration % 4}, {iteration}});
  }
  const Result result = analysed(plan);
  const Nanos idle_ns = result.steady.value_or(analysis::Steady{}).mean.idle_ns.value_or(0);
  EXPECT_LE(found(result, "gpu_starved").at(0).step_gain_ns, idle_ns + 1);
  EXPECT_NEAR(step_gain_ms(found(result, "jitter").at(0)), 40, 4);
}

TEST(Advice, NamesInputOnlyWhereTheTimeIsInIt) {
  const JobPlan plan{.load_ns = 30 * kMillisecond};
  EXPECT_THAT(found(analysed(plan), "gpu_starved").at(0).advice, HasSubstr("next batch"));
  const dprof::Run unmarked = changed_run(plan, [](Rank, Batch& batch) {
    std::erase_if(batch.ranges,
                  [&](const Range& range) { return batch.strings[range.name] == "load_batch"; });
  });
  EXPECT_THAT(found(analysis::analyse(unmarked, {}).result, "gpu_starved").at(0).advice,
              Not(HasSubstr("next batch")));
}

TEST(Balance, MovesWorkAndRemovesNone) {
  const JobPlan skewed{.faults = {{FaultKind::kLateHost, {2}, {}, 80 * kMillisecond}}};
  const JobPlan even{.faults = {on_all_ranks({}, 20 * kMillisecond)}};
  const Result result = analysed(skewed, {.what_ifs = {"balance", "balance+comm=2x"}});
  EXPECT_NEAR(result.what_ifs.at(0).step_gain_ns.value_or(0), 60 * kMillisecond, 2 * kMillisecond);
  const Nanos truth_ns = true_length(skewed) - true_length(even);
  EXPECT_NEAR(result.what_ifs.at(0).gain_ns, truth_ns, 0.03 * truth_ns);
  EXPECT_GT(result.what_ifs.at(1).gain_ns, result.what_ifs.at(0).gain_ns);
}

TEST(Bubble, IsAFindingOfAPipelineWithFewMicrobatches) {
  JobPlan plan{.data = 1, .pipeline = 4, .layers = 2, .kernel_ns = 2 * kMillisecond};
  const Result result = analysed(plan, {.what_ifs = {"microbatches=8"}});
  const Finding bubble = found(result, "pipeline_bubble").at(0);
  EXPECT_THAT(bubble.message, HasSubstr("4 stages and 4 microbatches. 8 microbatches save up to"));
  EXPECT_NEAR(bubble.leading_pct(), 100.0 * 3 / 14, 2.5);
  JobPlan halved = plan;
  halved.micro_batches = 8;
  halved.kernel_ns /= 2;
  // That halves the optimizer's kernel too, which is no part of the change.
  const Nanos truth_ns =
      (true_length(plan) - true_length(halved)) / plan.iterations - plan.kernel_ns;
  EXPECT_TRUE(result.what_ifs.at(0).is_upper_bound);
  EXPECT_GE(result.what_ifs.at(0).step_gain_ns, truth_ns);
  EXPECT_LE(result.what_ifs.at(0).step_gain_ns, 1.15 * truth_ns);
  plan.micro_batches = 64;
  plan.iterations = 3;
  EXPECT_THAT(found(analysed(plan), "pipeline_bubble"), IsEmpty());
}

TEST(Layout, IsInferredFromTheOperationsOfEachGroup) {
  for (const bool sharded : {false, true}) {
    const JobPlan plan{.data = 3, .tensor = 2, .pipeline = 2, .sharded = sharded};
    const dprof::Run unnamed = changed_run(plan, [](Rank, Batch& batch) {
      for (Communicator& communicator : batch.communicators) {
        communicator.name = {};
      }
    });
    const Result result = analysis::analyse(unnamed, {}).result;
    std::string layout;
    for (const analysis::Dimension& dimension : result.parallelism.layout) {
      layout += std::string(name_of(dimension.role)) + std::to_string(dimension.size) + "@" +
                std::to_string(dimension.coordinates.at(Rank{9})) + " ";
    }
    EXPECT_EQ(layout, "pipeline2@0 data3@2 tensor2@1 ");
  }
}

TEST(UnexplainedTime, RisesWhenKernelsStartLateForNoRecordedReason) {
  const JobPlan plan{.data = 1};
  EXPECT_LT(analysed(plan).quality.unexplained_pct.value_or(100), 1);
  const dprof::Run stalled = changed_run(plan, [](Rank, Batch& batch) {
    for (Kernel& kernel : batch.kernels) {
      kernel.start = kernel.start + (kernel.end - kernel.start) / 2;
    }
  });
  EXPECT_NEAR(analysis::analyse(stalled, {}).result.quality.unexplained_pct.value_or(0), 45, 8);
}

}  // namespace
}  // namespace dprof::simulator
