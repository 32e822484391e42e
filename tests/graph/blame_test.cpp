#include <gmock/gmock.h>

#include "tests/graph/expectations.h"

namespace dprof::simulator {
namespace {

using analysis::Finding;
using analysis::Result;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Fault late(std::vector<int> ranks, std::vector<int> iterations = {}) {
  return {FaultKind::kLateHost, std::move(ranks), std::move(iterations)};
}

Fault slow(std::vector<int> ranks, std::vector<int> iterations = {}) {
  return {FaultKind::kSlowGpu, std::move(ranks), std::move(iterations)};
}

/// The only straggler, which must be the planted one, with its gain within 5%.
Finding straggler(const JobPlan& plan) {
  const Result result = analysed(plan);
  const Verdict verdict = judge(plan, result);
  EXPECT_TRUE(verdict.right) << verdict.summary;
  EXPECT_NEAR(verdict.gain_error, 0, 0.05) << verdict.summary;
  const std::vector<Finding> stragglers = found(result, "straggler");
  EXPECT_EQ(stragglers.size(), 1U);
  return stragglers.empty() ? Finding{} : stragglers.front();
}

TEST(Blame, IsRightInASampleOfRandomJobs) {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    for (const bool faulty : {true, false}) {
      const JobPlan plan = draw_plan(seed, faulty, 12);
      const Verdict verdict = judge(plan, analysed(plan));
      const bool is_plain = !faulty || (fault_size(plan) > 0.1 && !is_short_delay(plan));
      EXPECT_TRUE(verdict.right || !is_plain) << verdict.summary;
      EXPECT_FALSE(verdict.blames_innocent) << verdict.summary;
    }
  }
}

TEST(Blame, ComparesWithAPeerThatIsNeverLate) {
  for (int other = 0; other < 5; ++other) {
    straggler({.data = 6, .faults = {late({other, 5}, {3})}});
  }
}

TEST(Blame, ComparesALateStageWithOneThatIsNotLate) {
  using ::testing::EndsWith;
  for (int other = 0; other < 3; ++other) {
    const Fault fault{FaultKind::kLateHost, {other, 3}, {2, 5}, 200 * kMillisecond};
    const std::vector<Finding> findings =
        found(analysed({.data = 1, .pipeline = 4, .layers = 2, .faults = {fault}}), "straggler");
    ASSERT_FALSE(findings.empty());
    const auto compares_with = [&](int rank) {
      return ::testing::Value(findings[0].evidence,
                              ::testing::Contains(EndsWith(" on rank " + std::to_string(rank))));
    };
    EXPECT_FALSE(compares_with(other) || compares_with(3));
    EXPECT_TRUE(compares_with(0) || compares_with(1) || compares_with(2));
  }
}

TEST(Blame, NamesMostReplicasOfAStageIfOneKeepsPace) {
  straggler({.data = 3, .pipeline = 2, .layers = 2, .faults = {late({0, 2})}});
}

TEST(Blame, PricesAFaultAlikeWhenAWholeGroupsClocksAreOff) {
  JobPlan plan{.tensor = 4,
               .layers = 2,
               .ranks_per_host = 1,
               .skew_ns = 400 * kMillisecond,
               .faults = {slow({1, 12})}};
  plan.faults.front().factor = 2;
  for (plan.seed = 1; plan.seed <= 4; ++plan.seed) {
    straggler(plan);
  }
}

TEST(Blame, SaysWhereALateHostIsAndWhatItCosts) {
  const Finding finding = straggler({.data = 8, .faults = {late({6})}});
  EXPECT_THAT(finding.message,
              testing::MatchesRegex("Rank 6's host is (39|40).. ms late in `load_batch` in every "
                                    "step; fixing it saves 4.% of a step. If that work must be "
                                    "done, spreading it over the ranks saves 4.% of a step."));
  EXPECT_NEAR(finding.step_gain_ns.value_or(0), 40 * kMillisecond, kMillisecond);
  EXPECT_EQ(finding.iterations.size(), 8U);
}

TEST(Blame, TellsASlowGpuFromTheHostThatWaitsForIt) {
  const Finding finding = straggler({.faults = {slow({1})}});
  EXPECT_EQ(finding.cause, "gpu");
  // A larger batch would look the same.
  EXPECT_THAT(finding.advice, HasSubstr("Either this rank has more work"));
}

TEST(Blame, FollowsWaitsThroughOtherCommunicatorsAndStages) {
  straggler({.data = 2, .tensor = 2, .pipeline = 2, .layers = 2, .faults = {slow({7})}});
  straggler({.data = 2, .tensor = 2, .sharded = true, .faults = {late({2})}});
}

TEST(Blame, NamesTheOneIterationOfAStageThatHasNoReplica) {
  const Finding finding =
      straggler({.data = 1,
                 .pipeline = 4,
                 .layers = 2,
                 .faults = {{FaultKind::kLateHost, {1}, {2}, 200 * kMillisecond}}});
  EXPECT_THAT(finding.iterations, ElementsAre(2));
}

TEST(Blame, SeesThatAHostWithAFullLaunchQueueIsWaiting) {
  JobPlan plan{.data = 2, .kernels = 100, .syncs = false, .faults = {slow({1})}};
  straggler(plan);
  plan.faults = {{FaultKind::kLateHost, {0}, {}, 2 * kSecond}};
  straggler(plan);
  // The queue carries the GPU through a shorter delay.
  plan.faults = {{FaultKind::kLateHost, {0}, {4}, 200 * kMillisecond}};
  ASSERT_EQ(true_gain(plan), 0);
  EXPECT_THAT(analysed(plan).findings, IsEmpty());
}

TEST(Blame, GivesTheSameGainWhenAFaultLeavesAClockUncertain) {
  JobPlan plan{.data = 1, .tensor = 8, .ranks_per_host = 4, .faults = {slow({1})}};
  plan.faults.front().factor = 2.5;
  for (plan.seed = 1; plan.seed <= 3; ++plan.seed) {
    plan.skew_ns = 2 * kMillisecond;
    straggler(plan);
  }
  straggler({.data = 1,
             .pipeline = 4,
             .layers = 2,
             .ranks_per_host = 1,
             .skew_ns = 300 * kMillisecond,
             .faults = {{FaultKind::kLateHost, {2}, {}, 100 * kMillisecond}}});
}

TEST(Blame, PutsRanksThatAreLateTogetherInOneFinding) {
  straggler({.faults = {late({1, 2})}});
}

TEST(Blame, WorksWithTwoRanks) {
  straggler({.data = 2, .faults = {late({0})}});
}

TEST(Blame, KeepsRanksThatAreLateAtOtherTimesApart) {
  const Result result = analysed({.data = 6, .faults = {late({1}, {2}), late({4}, {5, 6})}});
  const std::vector<Finding> stragglers = found(result, "straggler");
  ASSERT_EQ(stragglers.size(), 2U);
  EXPECT_THAT(numbers_of(stragglers[0].ranks), ElementsAre(4));
  EXPECT_THAT(stragglers[0].iterations, ElementsAre(5, 6));
  EXPECT_THAT(numbers_of(stragglers[1].ranks), ElementsAre(1));
}

TEST(Blame, NamesTwoFaultsThatHideEachOther) {
  Fault gpu = slow({3});
  gpu.factor = 2;
  const std::vector<Finding> stragglers =
      found(analysed({.data = 6, .faults = {late({1}), gpu}}), "straggler");
  ASSERT_EQ(stragglers.size(), 2U);
  EXPECT_NE(stragglers[0].cause, stragglers[1].cause);
  EXPECT_THAT(stragglers[1].message, HasSubstr("with the other stragglers"));
}

TEST(Blame, SparesRanksThatTakeTurns) {
  const JobPlan plan{.faults = {late({0}, {1}), late({1}, {3}), late({2}, {4}), late({3}, {6})}};
  const Result result = analysed(plan);
  EXPECT_THAT(found(result, "straggler"), IsEmpty());
  const std::vector<Finding> jitter = found(result, "jitter");
  ASSERT_EQ(jitter.size(), 1U);
  EXPECT_NEAR(jitter[0].gain_ns.value_or(0), true_gain(plan), 0.1 * true_gain(plan));
}

TEST(Blame, SparesAStepThatIsSlowOnEveryRank) {
  EXPECT_THAT(found(analysed({.faults = {late({0, 1, 2, 3}, {4})}}), "straggler"), IsEmpty());
}

TEST(Blame, SparesLatenessThatThePipelinesFillHides) {
  const JobPlan plan{
      .data = 2, .pipeline = 4, .faults = {{FaultKind::kLateHost, {3}, {}, 30 * kMillisecond}}};
  ASSERT_EQ(true_gain(plan), 0);
  EXPECT_THAT(found(analysed(plan), "straggler"), IsEmpty());
}

TEST(Blame, CallsAStageWithMoreWorkAnImbalance) {
  for (const int replicas : {1, 2}) {
    const JobPlan plan{
        .data = replicas, .pipeline = 4, .layers = 2, .faults = {{FaultKind::kHeavyStage, {2}}}};
    const Result result = analysed(plan);
    EXPECT_THAT(found(result, "straggler"), IsEmpty());
    const std::vector<Finding> imbalances = found(result, "pipeline_imbalance");
    ASSERT_EQ(imbalances.size(), 1U);
    EXPECT_EQ(imbalances[0].ranks.front().value, 2);
    JobPlan spread = plan;
    spread.faults.clear();
    spread.kernel_ns += static_cast<Nanos>((plan.faults[0].factor - 1) / 4 * plan.kernel_ns);
    const Nanos truth_ns = simulator::true_length(plan) - simulator::true_length(spread);
    EXPECT_NEAR(imbalances[0].gain_ns.value_or(0), truth_ns, 0.1 * truth_ns);
  }
}

/// A pipeline of single ranks, whose `stage` has half as many layers again, and the fault too.
void expect_fault_apart_from_layers(FaultKind kind, int stage, Nanos delay_ns, const char* side) {
  const JobPlan heavy{
      .data = 1, .pipeline = 4, .layers = 2, .faults = {{FaultKind::kHeavyStage, {stage}}}};
  JobPlan plan = heavy;
  plan.faults.push_back({kind, {stage}, {}, delay_ns});
  const std::vector<Finding> stragglers = found(analysed(plan), "straggler");
  ASSERT_EQ(stragglers.size(), 1U);
  EXPECT_THAT(numbers_of(stragglers[0].ranks), ElementsAre(stage));
  EXPECT_EQ(stragglers[0].cause, side);
  const Nanos truth_ns = simulator::true_length(plan) - simulator::true_length(heavy);
  EXPECT_NEAR(stragglers[0].gain_ns.value_or(0), truth_ns, 0.05 * truth_ns);
}

TEST(Blame, TellsAStagesLateHostFromItsLayers) {
  expect_fault_apart_from_layers(FaultKind::kLateHost, 3, 200 * kMillisecond, "host");
}

TEST(Blame, TellsAKernelThatRunsOnceAStepFromAStagesLayers) {
  expect_fault_apart_from_layers(FaultKind::kExtraKernel, 0, 200 * kMillisecond, "gpu");
}

TEST(Blame, TellsAStagesSlowGpuFromItsLayers) {
  const Fault layers{.kind = FaultKind::kHeavyStage, .ranks = {3}, .factor = 1.25};
  const JobPlan heavy{.data = 1, .pipeline = 4, .layers = 4, .faults = {layers}};
  JobPlan plan = heavy;
  plan.faults.push_back({.kind = FaultKind::kSlowGpu, .ranks = {3}, .factor = 1.5});
  const std::vector<Finding> stragglers = found(analysed(plan), "straggler");
  ASSERT_EQ(stragglers.size(), 1U);
  EXPECT_THAT(numbers_of(stragglers[0].ranks), ElementsAre(3));
  const Nanos truth_ns = simulator::true_length(plan) - simulator::true_length(heavy);
  EXPECT_NEAR(stragglers[0].gain_ns.value_or(0), truth_ns, 0.05 * truth_ns);
}

TEST(Blame, QualifiesTheGainOfRanksThatShareAGpuSideBySide) {
  const JobPlan plan{.faults = {late({2})}};
  const auto has_caveat = testing::Contains(HasSubstr("runs faster while others wait"));
  EXPECT_THAT(straggler(plan).evidence, testing::Not(has_caveat));
  const auto shared = changed_run(plan, [](Rank, Batch& batch) {
    for (Device& device : batch.devices) {
      device.uuid = batch.strings.intern("GPU-shared");
    }
  });
  EXPECT_THAT(found(analysis::analyse(shared, {}).result, "straggler").at(0).evidence, has_caveat);
}

TEST(Blame, CallsASlowNetworkASlowCollective) {
  const JobPlan plan{.data = 2,
                     .tensor = 4,
                     .overlap = false,
                     .faults = {{.kind = FaultKind::kSlowNetwork, .ranks = {1}, .factor = 6}}};
  const Result result = analysed(plan);
  EXPECT_THAT(found(result, "straggler"), IsEmpty());
  const std::vector<Finding> collectives = found(result, "slow_collective");
  ASSERT_EQ(collectives.size(), 1U);
  EXPECT_THAT(numbers_of(collectives[0].ranks), ElementsAre(1, 5));
}

TEST(Blame, InfersWhatARecordingLacksAndCountsIt) {
  EXPECT_FALSE(analysed({}).quality.counters.contains("inferred_edges"));
  for (const Recording recording : {Recording::kNoSyncRecords, Recording::kGpuOnly}) {
    for (const Fault& fault : {late({2}), slow({2})}) {
      const JobPlan plan{.recording = recording, .faults = {fault}};
      const Result result = analysed(plan);
      const Verdict verdict = judge(plan, result);
      EXPECT_TRUE(verdict.right) << verdict.summary;
      // With no host in the trace, what precedes the first kernel cannot be seen.
      EXPECT_NEAR(verdict.gain_error, 0, recording == Recording::kGpuOnly ? 0.25 : 0.05);
      EXPECT_TRUE(result.quality.counters.contains("inferred_edges"));
    }
  }
}

TEST(Findings, NoneForAWellMadeJob) {
  EXPECT_THAT(analysed({.kernel_ns = kMillisecond}).findings, IsEmpty());
}

TEST(Findings, PutEachHabitFirst) {
  for (const auto& [anti_pattern, kind] : {std::pair{AntiPattern::kTinyKernels, "launch_bound"},
                                           {AntiPattern::kSyncs, "needless_sync"},
                                           {AntiPattern::kPageableCopies, "pageable_copies"},
                                           {AntiPattern::kSmallCopies, "small_copies"},
                                           {AntiPattern::kAllocations, "allocation_in_loop"},
                                           {AntiPattern::kNarrowKernel, "low_occupancy"},
                                           {AntiPattern::kSmallMessages, "small_messages"}}) {
    Result result = analysed(
        {.data = 2, .layers = 2, .kernels = 4, .iterations = 3, .anti_pattern = anti_pattern});
    // These two measure the symptom, of which the anti-pattern is a part.
    std::erase_if(result.findings, [](const Finding& finding) {
      return finding.kind == "gpu_starved" || finding.kind == "exposed_comm";
    });
    ASSERT_EQ(result.findings.size(), 1U) << kind;
    const Finding& finding = result.findings.front();
    EXPECT_EQ(finding.kind, kind);
    EXPECT_FALSE(finding.advice.empty() || finding.evidence.empty() || finding.ranks.empty());
    EXPECT_EQ(finding.iterations.size(), 3U);
  }
}

TEST(Findings, GiveTheCommandThatExaminesANarrowKernel) {
  const auto findings =
      found(analysed({.data = 1, .anti_pattern = AntiPattern::kNarrowKernel}), "low_occupancy");
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_THAT(findings[0].message, HasSubstr("a grid of 4 blocks on 132 multiprocessors"));
  EXPECT_THAT(findings[0].advice, HasSubstr("ncu --set full --kernel-name 'regex:^scan_rows$'"));
}

TEST(Findings, PriceInputThatStarvesEveryGpu) {
  const JobPlan plan{.load_ns = 30 * kMillisecond};
  const auto findings = found(analysed(plan), "gpu_starved");
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_THAT(findings[0].message, HasSubstr("`load_batch`"));
  EXPECT_NEAR(findings[0].gain_ns.value_or(0), 7 * plan.load_ns, plan.load_ns);
}

TEST(Findings, SeeCommunicationThatIsNotOverlapped) {
  const JobPlan plan{.layers = 12, .kernels = 4, .iterations = 3};
  JobPlan exposed = plan;
  exposed.overlap = false;
  EXPECT_THAT(found(analysed(plan), "exposed_comm"), IsEmpty());
  const auto findings = found(analysed(exposed), "exposed_comm");
  ASSERT_EQ(findings.size(), 1U);
  const Nanos gain = true_length(exposed) - true_length(plan);
  EXPECT_NEAR(findings[0].gain_ns.value_or(0), gain, 0.15 * gain);
}

}  // namespace
}  // namespace dprof::simulator
