#include "analysis/fabric/kernel_counters.h"

#include "tests/analysis/test_job.h"
#include "trace/metrics.h"

namespace dprof::test {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Optional;

constexpr Nanos kSampleLength = 20 * kUs;

void give_gpu(TestRank& rank, const std::string& uuid) {
  rank.batch.devices.push_back({.uuid = rank.batch.strings.intern(uuid)});
  rank.batch.add_source(metric::kGpuCountersSource, true);
}

/// Copies of `like`, end to end.
void sample_gpu(TestRank& rank, Nanos start, Nanos end, GpuSample like) {
  like.gpu = rank.batch.devices.back().uuid;
  for (; start < end; start += kSampleLength) {
    like.start = rank.at(start);
    like.end = like.start + kSampleLength;
    rank.batch.gpu_samples.push_back(like);
  }
}

analysis::KernelCounters counters_of(const TestJob& job, const std::string& kernel) {
  const dprof::Run run = job.run();
  return analysis::fold_gpu_samples(run, run.processes.front())[{kernel, ""}];
}

TEST(KernelCounters, ASampleCountsOnlyForTheKernelThatHoldsAllOfIt) {
  TestJob job(1);
  give_gpu(job[0], "GPU-a");
  job[0].kernel("product", 0, 110 * kUs);
  job[0].kernel("tiny", 111 * kUs, 119 * kUs);
  sample_gpu(job[0], 0, 100 * kUs, {.sm_active = 500, .warps_active = 250, .tensor_active = 400});
  sample_gpu(job[0], 100 * kUs, 120 * kUs, {.sm_active = 1000, .tensor_active = 0});

  const analysis::KernelCounters product = counters_of(job, "product");
  EXPECT_FALSE(product.is_mixed());
  EXPECT_EQ(product.best().samples(), 5);
  EXPECT_THAT(product.best().tensor_active_pct(), Optional(DoubleNear(40, 1e-9)));
  // Of the half of the multiprocessors that were active.
  EXPECT_THAT(product.best().occupancy_pct(), Optional(DoubleNear(50, 1e-9)));
  EXPECT_EQ(product.best().dram_throughput_pct(), std::nullopt);
  EXPECT_EQ(counters_of(job, "tiny").best().samples(), 0);
}

TEST(KernelCounters, SetsThatTakeTurnsGiveOneRowAndHitRatesWeighByLookups) {
  TestJob job(1);
  give_gpu(job[0], "GPU-a");
  job[0].kernel("copy", 0, 60 * kUs);
  sample_gpu(job[0], 0, 20 * kUs, {.sm_active = 1000, .dram_throughput = 900});
  sample_gpu(job[0], 20 * kUs, 40 * kUs, {.l2_lookups = 900, .l2_hits = 0, .sm_active = 1000});
  sample_gpu(job[0], 40 * kUs, 60 * kUs, {.l2_lookups = 100, .l2_hits = 100, .sm_active = 1000});

  const analysis::CounterSums sums = counters_of(job, "copy").best();
  EXPECT_THAT(sums.dram_throughput_pct(), Optional(DoubleNear(90, 1e-9)));
  EXPECT_THAT(sums.l2_hit_pct(), Optional(DoubleNear(10, 1e-9)));
}

TEST(KernelCounters, AKernelIsMixedOnlyIfItNeverRanAlone) {
  TestJob job(1);
  give_gpu(job[0], "GPU-a");
  job[0].kernel("product", 0, 200 * kUs);
  job[0].kernel(kNcclKernel, 100 * kUs, 200 * kUs, {.stream = 9});
  sample_gpu(job[0], 0, 100 * kUs, {.sm_active = 1000, .tensor_active = 900});
  sample_gpu(job[0], 100 * kUs, 200 * kUs, {.sm_active = 1000, .tensor_active = 500});

  EXPECT_THAT(counters_of(job, "product").best().tensor_active_pct(),
              Optional(DoubleNear(90, 1e-9)));
  EXPECT_TRUE(counters_of(job, kNcclKernel).is_mixed());
  EXPECT_EQ(counters_of(job, kNcclKernel).best().samples(), 5);
}

TEST(KernelCounters, AllOfASharedGpuIsMixed) {
  TestJob job(2);
  give_gpu(job[0], "GPU-a");
  give_gpu(job[1], "GPU-a");
  job[0].kernel("product", 0, 100 * kUs);
  sample_gpu(job[0], 0, 100 * kUs, {.sm_active = 1000});

  EXPECT_TRUE(counters_of(job, "product").is_mixed());
  EXPECT_EQ(counters_of(job, "product").best().samples(), 5);
}

TEST(KernelCounters, BankConflictsAreNamedWithWhatTheyCost) {
  TestJob job(1);
  give_gpu(job[0], "GPU-a");
  for (Nanos start = 0; start < 20 * kMs; start += 2 * kMs) {
    job[0].range("step", start, start + 2 * kMs);
    job[0].kernel("transpose", start, start + kMs, {.launch = start});
    job[0].kernel("padded", start + kMs, start + 2 * kMs, {.launch = start + 10 * kUs});
  }
  // One step's samples stand for all.
  sample_gpu(job[0], 4 * kMs, 5 * kMs,
             {.shared_wavefronts = 900, .bank_conflicts = 800, .sm_active = 1000});
  sample_gpu(job[0], 5 * kMs, 6 * kMs,
             {.shared_wavefronts = 900, .bank_conflicts = 20, .sm_active = 1000});

  const dprof::Run run = job.run();
  std::vector<analysis::Finding> findings = analysis::analyse(run, {}).result.findings;
  std::erase_if(findings, [](const auto& each) { return each.reason != "bank_conflicts"; });
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(findings[0].message, HasSubstr("`transpose` is bound by shared memory"));
  EXPECT_NEAR(findings[0].leading_pct(), 40, 2);
}

}  // namespace
}  // namespace dprof::test
