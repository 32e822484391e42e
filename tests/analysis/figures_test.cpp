#include <random>

#include "tests/analysis/test_job.h"
#include "trace/errors.h"

namespace dprof::test {
namespace {

using analysis::Figures;
using analysis::Result;
using testing::ElementsAre;

TEST(Figures, OverlapIsAUnionOnOneDevice) {
  TestJob job(1);
  job[0].kernel(kNcclKernel, 0, 100, {.stream = 1});
  job[0].kernel("a", 20, 50, {.stream = 2});
  job[0].kernel("b", 40, 70, {.stream = 3});
  job[0].kernel("c", 0, 100, {.device = 1});
  job[0].range("annotation", 0, 100, RangeKind::kAnnotation);
  const Result result = job.analyse();
  ASSERT_EQ(result.rows.size(), 2);
  EXPECT_EQ(result.rows[0].totals.overlap_pct, 50.0);
  EXPECT_EQ(result.rows[0].totals.exposed_comm_ns, 50);
  EXPECT_EQ(result.rows[1].totals.comm_ns, 0);
  EXPECT_EQ(result.rows[1].totals.overlap_pct, std::nullopt);
  EXPECT_EQ(result.rows[1].totals.mpi_ns, std::nullopt);
}

TEST(Figures, KernelsThatOverlapOnOneStreamCountOnce) {
  TestJob job(1);
  job[0].kernel("a", 0, 10);
  job[0].kernel("b", 8, 20);
  EXPECT_EQ(job.analyse().rows[0].totals.compute_ns, 20);
}

TEST(Figures, CommunicationIsToldByKernelNameOrByTheUsersPattern) {
  TestJob job(1);
  Nanos time = 0;
  for (const char* name :
       {"ncclKernel_AllReduce", "ncclDevKernel_Generic", "_Z21ncclDevKernel_Genericv",
        "vllm::cross_device_reduce_1stage", "DeviceSyncKernel", "my_exchange_2"}) {
    job[0].kernel(name, time, time + 10);
    time += 10;
  }
  job[0].range("nccl:all_reduce", 0, 500, RangeKind::kAnnotation);
  EXPECT_EQ(job.analyse().rows[0].totals.comm_ns, 40);
  EXPECT_EQ(job.analyse({.comm_pattern = "exchange_[0-9]+$"}).rows[0].totals.comm_ns, 50);
  EXPECT_THROW(job.analyse({.comm_pattern = "("}), UsageError);
}

TEST(Figures, UntimedKernelsAreLeftOutAndEarlyOnesKept) {
  TestJob job(1);
  job[0].kernel("early", 10 * kUs, 20 * kUs, {.launch = 12 * kUs});
  job[0].kernel("zero", 0, 0);
  job[0].kernel("reversed", 90 * kUs, 80 * kUs);
  const Result result = job.analyse();
  EXPECT_EQ(result.rows[0].totals.span_ns, 10 * kUs);
  EXPECT_EQ(counter(result, "untimed_events"), 2);
  EXPECT_EQ(counter(result, "work_before_launch"), 1);
}

TEST(Figures, EqualACountOfEveryNanosecond) {
  constexpr int kEnd = 300;
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    TestJob job(1);
    std::vector<int> kinds(kEnd + 1);  // Bits: compute, comm, memory.
    job[0].kernel("first", 1, 1);
    job[0].kernel("last", kEnd, kEnd);
    for (int i = 0; i < 25; ++i) {
      const Nanos start = 1 + random() % (kEnd - 30);
      const Nanos end = start + random() % 30;
      const int kind = i % 3;
      if (kind == 2) {
        job[0].copy(start, end);
      } else {
        job[0].kernel(kind == 1 ? kNcclKernel : "gemm", start, end);
      }
      std::for_each(&kinds[start], &kinds[end], [&](int& bits) { bits |= 1 << kind; });
    }
    const auto count = [&](int mask, int wanted) {
      return std::count_if(&kinds[1], &kinds[kEnd],
                           [&](int bits) { return (bits & mask) == wanted; });
    };
    const Figures totals = job.analyse().rows[0].totals;
    EXPECT_EQ(totals.compute_ns, count(1, 1));
    EXPECT_EQ(totals.comm_ns, count(2, 2));
    EXPECT_EQ(totals.overlap_ns, count(3, 3));
    EXPECT_EQ(totals.exposed_memory_ns, count(7, 4));
    EXPECT_EQ(totals.idle_ns, count(7, 0));
  }
}

TEST(Figures, ARankWithoutAGpuIsMeasuredByItsMpiCalls) {
  TestJob job(2);
  for (int rank : {0, 1}) {
    const Nanos late = 30 * rank;
    job[rank].mpi_call("MPI_Init", 1, 100);
    const Correlation start = job[rank].mpi_call("MPI_Iallreduce", 200 + late, 210 + late);
    const std::uint64_t request = job[rank].mpi_start(200 + late, {0}, start);
    job[rank].mpi_finish(request, 300, job[rank].mpi_call("MPI_Wait", 280, 300));
    job[rank].mpi_call("MPI_Comm_split", 400, 405);
    job[rank].mpi_call("MPI_Finalize", 500, 900);
  }
  const analysis::Row row = job.analyse().rows[0];
  EXPECT_EQ(row.device, std::nullopt);
  EXPECT_TRUE(row.overlap_is_upper_bound);
  EXPECT_EQ(row.totals.span_ns, 400);
  EXPECT_EQ(row.totals.mpi_ns, 35);
  EXPECT_EQ(row.totals.compute_ns, 365);
  EXPECT_EQ(row.totals.comm_ns, 105);
  EXPECT_EQ(row.totals.overlap_ns, 70);
  EXPECT_EQ(row.totals.wait_ns, 30);
  EXPECT_EQ(row.totals.transfer_ns, 70);
  EXPECT_EQ(row.totals.unmatched_comm_ns, 5);
  EXPECT_EQ(row.totals.idle_ns, 0);
}

TEST(Figures, ACancelledReceiveIsNoCommunication) {
  TestJob job(2);
  const Correlation post = job[0].mpi_call("MPI_Irecv", 10, 20);
  const std::uint64_t request = job[0].mpi_start(10, {0, Function::kRecv, kWorld, 8, 1}, post);
  job[0].mpi_finish(request, 900, job[0].mpi_call("MPI_Wait", 890, 900));
  job[0].batch.completions.back().sequence = std::int64_t{1} << 62;
  const Result result = job.analyse();
  EXPECT_EQ(result.rows[0].totals.comm_ns, 20);
  EXPECT_THAT(counts(result), ElementsAre(0, 0, 0));
}

TEST(Figures, MpiNeverEntersTheCommunicationOfAGpu) {
  TestJob job(1);
  job[0].kernel("gemm", 0, 100);
  job[0].mpi(10, 50, {0});
  const Figures totals = job.analyse().rows[0].totals;
  EXPECT_EQ(totals.comm_ns, 0);
  EXPECT_EQ(totals.transfer_ns, 0);
  EXPECT_EQ(totals.mpi_ns, 40);
}

TEST(Figures, AGpuThatWasNotCollectedIsNeverIdle) {
  TestJob job(1);
  job[0].batch.add_source("cuda", false, "another profiler is attached");
  job[0].mpi(10, 50, {0});
  const analysis::Row row = job.analyse().rows[0];
  EXPECT_EQ(row.gpu_not_collected, "another profiler is attached");
  EXPECT_EQ(row.totals.idle_ns, std::nullopt);
  EXPECT_EQ(row.totals.comm_ns, std::nullopt);
  EXPECT_EQ(row.totals.mpi_ns, 40);
}

TEST(Figures, AreNullBetweenDetailWindowsAndTheGapIsNotIdle) {
  TestJob job(1);
  job[0].capture(0, CaptureLevel::kLight);
  for (Nanos step = 0; step < 5; ++step) {
    const Nanos start = 1000 * (step + 1);
    job[0].range("step " + std::to_string(step), start, start + 1000);
    if (step % 2 == 1) {
      job[0].capture(start, CaptureLevel::kFull);
      job[0].kernel("gemm", start + 100, start + 900);
      job[0].capture(start + 1000, CaptureLevel::kLight);
    }
  }
  const Result result = job.analyse();
  std::vector<std::optional<Nanos>> compute;
  for (const analysis::Iteration& iteration : result.iterations) {
    compute.push_back(iteration.rows[0].figures.compute_ns);
  }
  EXPECT_THAT(compute, ElementsAre(std::nullopt, 800, std::nullopt, 800, std::nullopt));
  EXPECT_EQ(result.rows[0].totals.span_ns, 1600);
  EXPECT_EQ(result.rows[0].totals.idle_ns, 0);
}

TEST(Figures, RanksThatWereCutOffOrAreMissingAreNamed) {
  TestJob job(4);
  job.lose(2);
  job[1].ending.reset();
  job[3].ending = EndKind::kSignalled;
  const Result result = job.analyse();
  EXPECT_THAT(result.quality.missing_ranks, ElementsAre(Rank{2}));
  EXPECT_TRUE(result.rows[0].complete);
  EXPECT_FALSE(result.rows[1].complete);
  EXPECT_FALSE(result.rows[2].complete);
  EXPECT_THROW(analysis::analyse({}), InputError);
}

}  // namespace
}  // namespace dprof::test
