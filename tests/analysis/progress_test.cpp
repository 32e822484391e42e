#include "analysis/analyse.h"
#include "tests/analysis/test_job.h"

namespace dprof::test {
namespace {

using analysis::Finding;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr Nanos kStuckAt = 10 * kSecond;

/// Every rank has finished collective 0 of the world just before kStuckAt.
TestJob running_job(int ranks) {
  TestJob job(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    job[rank].nccl(kStuckAt - 2 * kMs, kStuckAt - kMs, {.sequence = 0, .ordinal = 0});
  }
  return job;
}

/// Ranks 0 and 1 wait for rank 2, and all three are seen for `seconds`.
TestJob job_without_rank_2(Nanos seconds) {
  TestJob job = running_job(3);
  for (int rank : {0, 1}) {
    job[rank].enqueue(kStuckAt, {.sequence = 1, .ordinal = 1});
    job[rank].live_on(kStuckAt, kStuckAt + seconds * kSecond, "cuStreamSynchronize");
  }
  job[2].live_on(kStuckAt, kStuckAt + seconds * kSecond, "load_batch");
  return job;
}

std::vector<Finding> check(const TestJob& job, const analysis::Options& options = {}) {
  return analysis::check_progress(job.run(), options);
}

TEST(Progress, AHangNamesWhoIsInItWhoNeverArrivedAndWhatThatRankDid) {
  const TestJob job = job_without_rank_2(6);
  const std::vector<Finding> findings = check(job);
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].kind, "hang");
  EXPECT_THAT(findings[0].ranks, ElementsAre(Rank{2}));
  for (const char* part : {"Ranks 0-1", "AllReduce", "'world'", "rank 2 never", "'load_batch'"}) {
    EXPECT_THAT(findings[0].message, HasSubstr(part));
  }
  EXPECT_EQ(job.analyse().findings.at(0).message, findings[0].message);
}

TEST(Progress, AHangIsFoundManyWindowsAfterItsLastCalls) {
  TestJob job = job_without_rank_2(6);
  for (Nanos line = 0; line < 5000; ++line) {
    job[1].range("log", kStuckAt + line * kMs, kStuckAt + line * kMs + 1, RangeKind::kOsCall, "",
                 2);
  }
  const std::vector<Finding> findings = job.analyse({.window_events = 500}).findings;
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].message, job.analyse().findings.at(0).message);
}

TEST(Progress, TheTimeoutIsFiveSecondsOrTenStepsOrTheUsers) {
  EXPECT_THAT(check(job_without_rank_2(4)), IsEmpty());
  EXPECT_EQ(check(job_without_rank_2(4), {.hang_timeout_ns = 2 * kSecond}).size(), 1);
  for (const Nanos seconds : {9, 11}) {
    TestJob job = job_without_rank_2(seconds);
    for (Nanos step = 0; step < 5; ++step) {
      job[0].range("step", step * kSecond, step * kSecond + kSecond);
    }
    EXPECT_EQ(check(job).size(), seconds > 10 ? 1 : 0);
  }
}

/// Three ranks take five steps, and are then seen for `seconds` in the ranges `open`.
TestJob job_that_stops(Nanos seconds, const std::vector<std::string>& open,
                       const std::string& step = "step") {
  TestJob job(3);
  for (int rank = 0; rank < 3; ++rank) {
    for (Nanos start = kStuckAt - 50 * kMs; start < kStuckAt; start += 10 * kMs) {
      job[rank].range(step, start, start + 10 * kMs);
      job[rank].kernel("gemm", start, start + 9 * kMs);
    }
    job[rank].live_on(kStuckAt, kStuckAt + seconds * kSecond, open[rank]);
  }
  return job;
}

TEST(Progress, AJobThatFinishesNoIterationHasHungWhateverItWaitsIn) {
  const std::vector<std::string> open{"socket", "take_lock", "socket"};
  const std::vector<Finding> findings = check(job_that_stops(6, open));
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].kind, "hang");
  EXPECT_THAT(findings[0].ranks, ElementsAre(Rank{1}));
  EXPECT_THAT(findings[0].message, HasSubstr("Rank 1 was in 'take_lock'"));
  EXPECT_EQ(check(job_that_stops(4, open)).size(), 0);
}

TEST(Progress, ACompilationAnEvaluationOrAnIdleServerIsNoHang) {
  const std::vector<Finding> compiling =
      check(job_that_stops(9, {"compile", "compile", "compile"}));
  ASSERT_EQ(compiling.size(), 1);
  EXPECT_EQ(compiling[0].kind, "stall");
  EXPECT_EQ(compiling[0].reason, "compile");
  TestJob evaluating = job_that_stops(9, {"", "", ""});
  evaluating[0].kernel("gemm", kStuckAt + 7 * kSecond, kStuckAt + 8 * kSecond);
  EXPECT_EQ(check(evaluating).size(), 0);
  EXPECT_EQ(check(job_that_stops(9, {"", "", ""}, "step[DECODE bs=1]")).size(), 0);
}

TEST(Progress, APauseOnEveryRankBeforeAnyIterationIsNoHang) {
  TestJob job = running_job(2);
  job[0].mpi_start(kStuckAt, {0, Function::kRecv, kWorld, 8, 1});
  job[0].live_on(kStuckAt, 6 * kStuckAt, "checkpoint");
  job[1].live_on(kStuckAt, 6 * kStuckAt, "checkpoint");
  EXPECT_THAT(check(job), IsEmpty());
}

TEST(Progress, ALostConnectionOrAClosedCaptureIsNoHang) {
  TestJob lost = job_without_rank_2(60);
  lost[2].batch.heartbeats = {{lost[2].at(kStuckAt + kSecond)}};
  lost[2].batch.open_ranges.clear();
  EXPECT_THAT(check(lost), IsEmpty());

  TestJob closed = job_without_rank_2(60);
  closed[2].capture(kStuckAt, CaptureLevel::kOff);
  EXPECT_THAT(check(closed), IsEmpty());
}

TEST(Progress, ALostRecordIsNoHang) {
  TestJob job = job_without_rank_2(60);
  job[2].enqueue(kStuckAt + kMs, {.sequence = 2, .ordinal = 2});
  job[0].enqueue(kStuckAt + kMs, {.sequence = 2, .ordinal = 2});
  job[1].enqueue(kStuckAt + kMs, {.sequence = 2, .ordinal = 2});
  EXPECT_THAT(check(job), IsEmpty());
}

TEST(Progress, TheChainIsFollowedThroughOtherCommunicators) {
  TestJob job = running_job(3);
  constexpr CommunicatorId kTensor{2};
  job.add_group(kTensor, "tensor", {1, 2});
  job[0].enqueue(kStuckAt, {.sequence = 1, .ordinal = 1});
  job[1].enqueue(kStuckAt + 3 * kSecond, {.sequence = 0, .communicator = kTensor, .ordinal = 0});
  for (int rank = 0; rank < 3; ++rank) {
    job[rank].live_on(kStuckAt, kStuckAt + 6 * kSecond);
  }
  const Finding hang = check(job).at(0);
  EXPECT_THAT(hang.ranks, ElementsAre(Rank{2}));
  EXPECT_THAT(hang.evidence, ElementsAre(HasSubstr("'tensor'")));
}

TEST(Progress, RanksThatWaitForEachOtherAreADeadlock) {
  TestJob job = running_job(2);
  for (int rank : {0, 1}) {
    job[rank].mpi_start(kStuckAt + rank, {0, Function::kRecv, kWorld, 8, 1 - rank});
    job[rank].live_on(kStuckAt, 2 * kStuckAt, "MPI_Recv");
  }
  EXPECT_THAT(check(job).at(0).message, HasSubstr("deadlock"));
}

TEST(Progress, InSampleModeEnqueuingStopsAtUnequalOrdinals) {
  TestJob job(3);
  for (int rank = 0; rank < 3; ++rank) {
    job[rank].capture(0, CaptureLevel::kLight);
    for (std::int64_t n = 0; n < (rank == 1 ? 4 : 7); ++n) {
      job[rank].enqueue(kStuckAt + n * kMs, {.sequence = n, .ordinal = n});
    }
    job[rank].live_on(kStuckAt, 2 * kStuckAt);
  }
  const Finding hang = check(job).at(0);
  EXPECT_THAT(hang.ranks, ElementsAre(Rank{1}));
  EXPECT_THAT(hang.message, HasSubstr("collective 4"));
}

TEST(Progress, AKernelThatAWatchdogAbortedStillShowsTheHang) {
  TestJob job = running_job(2);
  job[0].nccl(kStuckAt, 2 * kStuckAt, {.sequence = 1, .ordinal = 1});
  job[0].live_on(kStuckAt, 2 * kStuckAt);
  job[1].live_on(kStuckAt, 2 * kStuckAt);
  EXPECT_THAT(check(job, {.hang_timeout_ns = 5 * kSecond}).at(0).ranks, ElementsAre(Rank{1}));
}

TEST(Progress, AMismatchNamesTheOddRankAndIsNoHang) {
  for (const Call odd : {Call{0, Function::kBroadcast, kWorld, 1000, 0, 1},
                         Call{1, Function::kAllReduce, kWorld, 2000, kUnknown, 1}}) {
    TestJob job = running_job(3);
    for (int rank = 0; rank < 3; ++rank) {
      job[rank].enqueue(kStuckAt, rank == 1 ? odd : Call{.sequence = 1, .ordinal = 1});
      job[rank].live_on(kStuckAt, 2 * kStuckAt);
    }
    const std::vector<Finding> findings = check(job);
    ASSERT_EQ(findings.size(), 1);
    EXPECT_EQ(findings[0].kind, "mismatch");
    EXPECT_EQ(findings[0].cause, odd.bytes == 2000 ? "size" : "function");
    EXPECT_THAT(findings[0].ranks, ElementsAre(Rank{1}));
  }
}

}  // namespace
}  // namespace dprof::test
