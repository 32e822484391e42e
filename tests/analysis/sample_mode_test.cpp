// Slow steps that fall between the captures of sample mode.
#include "tests/analysis/test_job.h"

namespace dprof::test {
namespace {

constexpr int kSampledRanks = 3;
constexpr int kFirstCaptured = 30;

/// 40 steps, of which the last ten are captured in full and take 100 ms. `host_ms` gives the length
/// of each earlier one. In a step of over 100 ms, `late_rank` first spends the rest in `save`.
std::vector<analysis::Finding> slow_steps_of(const std::function<Nanos(int)>& host_ms,
                                             int late_rank) {
  TestJob job(kSampledRanks);
  for (int rank = 0; rank < kSampledRanks; ++rank) {
    job[rank].capture(0, CaptureLevel::kLight);
    Nanos start = kMs;
    for (int step = 0; step < 40; ++step) {
      const Nanos end = start + (step < kFirstCaptured ? host_ms(step) : 100) * kMs;
      job[rank].range("step", start, end);
      const bool is_late = rank == late_rank && end - start > 100 * kMs;
      if (is_late) {
        job[rank].range("save", start + kUs, end - 100 * kMs);
      }
      if (step == kFirstCaptured) {
        job[rank].capture(start - kUs, CaptureLevel::kFull);
      }
      if (step < kFirstCaptured) {
        job[rank].enqueue((is_late ? end - 100 * kMs : start) + kMs, {.sequence = step});
      } else {
        job[rank].kernel("gemm", start + kUs, end - 2 * kMs);
        job[rank].nccl(end - 2 * kMs, end - kUs, {.sequence = step});
      }
      start = end;
    }
  }
  std::vector<analysis::Finding> findings = analysis::analyse(job.run()).result.findings;
  std::erase_if(findings, [](const analysis::Finding& each) { return each.kind != "slow_steps"; });
  return findings;
}

TEST(SampleMode, ExplainsASlowStepFromItsCallsAndRanges) {
  const auto findings = slow_steps_of([](int step) { return step == 12 ? 900 : 100; }, 1);
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].iterations, std::vector{12});
  EXPECT_EQ(findings[0].ranks, std::vector{Rank{1}});
  EXPECT_NEAR(findings[0].gain_ns.value_or(0), 800 * kMs, kMs);
  EXPECT_THAT(findings[0].message,
              testing::HasSubstr("rank 1 came 800 ms late to a collective, from `save`"));
}

TEST(SampleMode, TakesNoWaitOfAHostThatRanAheadForASlowStep) {
  EXPECT_THAT(slow_steps_of([](int step) { return step % 10 == 9 ? 910 : 10; }, kUnknown),
              testing::IsEmpty());
}

}  // namespace
}  // namespace dprof::test
