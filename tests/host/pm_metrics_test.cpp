// CUPTI plans passes without a GPU, so these run against the real library where it is installed.

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "collector/host/pm/metric_set.h"

namespace dprof::collector::pm {
namespace {

constexpr const char* kToolkitsCupti = "/usr/local/cuda/lib64/libcupti.so.13";

class MetricPlan : public ::testing::TestWithParam<const char*> {};

TEST_P(MetricPlan, EveryCounterIsInASetOfOnePass) {
  if (!std::filesystem::exists(kToolkitsCupti)) {
    GTEST_SKIP() << "CUPTI 13 is not installed";
  }
  if (dlsym(RTLD_DEFAULT, "__asan_init") != nullptr) {
    GTEST_SKIP() << "CUPTI loads a library with RTLD_DEEPBIND, which AddressSanitizer forbids";
  }
  const Cupti cupti(kToolkitsCupti);
  const std::vector<MetricSet> sets = plan_metric_sets(cupti, GetParam());
  EXPECT_LE(sets.size(), 3);
  const std::vector<double> ones(3, 1.0);
  GpuSample all;
  for (const MetricSet& set : sets) {
    EXPECT_TRUE(set.fits_one_pass());
    EXPECT_THAT(set.metrics().front(), ::testing::HasSubstr("sm__cycles_active"));
    for (const Counter& counter : set.counters()) {
      counter.fill(ones, all);
    }
  }
  EXPECT_THAT((std::vector<std::int64_t>{all.sm_active, all.warps_active, all.tensor_active,
                                         all.dram_throughput, all.l1_hits, all.bank_conflicts}),
              ::testing::Each(::testing::Gt(0)));
  // An A100 has no L2 hit rate that fits one pass.
  EXPECT_EQ(all.l2_hits == kUnknown, std::string_view(GetParam()) == "GA100");
}

INSTANTIATE_TEST_SUITE_P(Chips, MetricPlan, ::testing::Values("GA100", "AD102", "GH100", "GB100"));

TEST(PmCupti, ALibraryWithoutSamplingIsRefusedWithARemedy) {
  try {
    Cupti("libm.so.6")(Initialize{});
    FAIL() << "libm sampled counters";
  } catch (const Unavailable& absence) {
    EXPECT_THAT(absence.with_remedy(), ::testing::HasSubstr("CUDA 12.6 or later"));
  }
}

}  // namespace
}  // namespace dprof::collector::pm
