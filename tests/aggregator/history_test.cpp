// A simulated job is stored twice: whole, and under a size limit that is enforced as its chunks
// arrive. The reports of the two must agree.
#include <gtest/gtest.h>

#include <fstream>
#include <functional>
#include <numeric>

#include "aggregator/live/size_limit.h"
#include "analysis/analyse.h"
#include "tests/simulator/simulator.h"
#include "tests/support/temporary_directory.h"

namespace dprof::aggregator {
namespace {

using analysis::Finding;
using analysis::Iteration;
using analysis::Result;
using simulator::FaultKind;
using simulator::JobPlan;

std::vector<int> steps_from(int first, int end) {
  std::vector<int> steps(end - first);
  std::iota(steps.begin(), steps.end(), first);
  return steps;
}

const Finding* finding_of(const Result& result, std::string_view kind) {
  const auto found = std::ranges::find(result.findings, kind, &Finding::kind);
  return found == result.findings.end() ? nullptr : &*found;
}

class History : public testing::Test {
 protected:
  void record(const JobPlan& plan, std::int64_t limit_bytes, bool has_ranges = true) {
    write_manifest(folder_.path(), {.name = "job", .job_id = "a"});
    std::optional<SizeLimit> limit(std::in_place, folder_.path(), limit_bytes, analysis::Options{});
    SegmentWriter writer(folder_.path(), limit->segment_bytes());
    RunBuilder whole;
    std::map<Rank, ChunkEncoder> encoders;
    JobState state;
    for (int rank = 0; rank < plan.ranks(); ++rank) {
      state.connected.push_back({static_cast<std::uint64_t>(rank) + 1});
      encoders.try_emplace(Rank{rank}, state.connected.back(), rank);
    }
    int batches = 0;
    simulate(plan, [&](Rank rank, Batch batch) {
      batch.ranges.resize(has_ranges ? batch.ranges.size() : 0);
      amend_(rank, batch);
      for (const std::string& chunk : encoders.at(rank).encode(batch)) {
        writer.append(read_chunk_header(chunk).value_or(ChunkHeader{}), chunk);
      }
      whole.add(state.connected[rank.value], std::move(batch));
      // Not a multiple of the ranks, so that some have always delivered more than others.
      if (++batches % 7 == 0) {
        state.closed_segments = writer.take_closed_segments();
        state.bytes_written = writer.bytes_written();
        limit->enforce(state);
      }
    });
    state.closed_segments = writer.take_closed_segments();
    state.has_ended = true;
    limit->enforce(state);
    stored_bytes_ = limit->stored_bytes();
    whole_run_ = whole.finish("job");
    whole_ = analysis::analyse(whole_run_).result;
    limited_ = report();
  }

  Result report(const analysis::Options& options = {}) {
    run_ = open_run_directories({folder_.path()});
    return analysis::analyse(run_, options).result;
  }

  void expect_same_iterations() const {
    ASSERT_GT(limited_.history.value_or(analysis::HistoryUse{}).first_read, 0);
    EXPECT_EQ(limited_.quality.lost_events, 0);
    EXPECT_EQ(limited_.quality.events + limited_.quality.counters.at("evicted_events"),
              whole_.quality.events);
    ASSERT_EQ(limited_.iterations.size(), whole_.iterations.size());
    for (const Iteration& truth : whole_.iterations) {
      const Iteration& kept = limited_.iterations[truth.index];
      // Probes of the time since can move a clock by a little.
      constexpr Nanos kRoomNs = 20 * kMicrosecond;
      ASSERT_EQ(kept.index, truth.index);
      ASSERT_EQ(kept.name, truth.name);
      ASSERT_EQ(kept.rows.size(), truth.rows.size()) << truth.name;
      ASSERT_NEAR(kept.interval.length(), truth.interval.length(), kRoomNs) << truth.name;
      ASSERT_EQ(kept.mean.compute_ns, truth.mean.compute_ns) << truth.name;
      ASSERT_NEAR(kept.mean.wait_ns.value_or(-1), truth.mean.wait_ns.value_or(0), kRoomNs)
          << truth.name;
    }
  }

  static JobPlan long_job() { return {.data = 4, .layers = 2, .iterations = 1200}; }

  static constexpr std::int64_t kLimitBytes = 1 << 20;
  std::function<void(Rank, Batch&)> amend_ = [](Rank /*rank*/, Batch& /*batch*/) {};
  test::TemporaryDirectory folder_;
  std::int64_t stored_bytes_ = 0;
  dprof::Run whole_run_;
  dprof::Run run_;
  Result whole_;
  Result limited_;
};

TEST_F(History, KeepsALeakAndAnEarlyPeakOfMemory) {
  constexpr std::int64_t kLeakBytes = 1 << 20;
  constexpr std::int64_t kEarlyPeakBytes = std::int64_t{8} << 30;
  std::int64_t held = 0;
  amend_ = [&](Rank rank, Batch& batch) {
    for (const Range& range : batch.ranges) {
      if (rank.value == 2 && batch.strings[range.name] == "load_batch") {
        held += kLeakBytes;
        batch.memory_readings.push_back({.time = range.end,
                                         .allocated_bytes = held,
                                         .reserved_bytes = kEarlyPeakBytes,
                                         .peak_bytes = held == kLeakBytes ? kEarlyPeakBytes : held,
                                         .highest_bytes = kEarlyPeakBytes});
      }
    }
  };
  record(long_job(), kLimitBytes);
  expect_same_iterations();
  ASSERT_EQ(limited_.memory.devices.size(), 1);
  EXPECT_EQ(limited_.memory.devices[0].peak_bytes, kEarlyPeakBytes);
  EXPECT_EQ(limited_.iterations[9].rows[2].memory.allocated_bytes, 10 * kLeakBytes);
  const Finding* leak = finding_of(limited_, "memory_growth");
  ASSERT_NE(leak, nullptr);
  EXPECT_EQ(leak->evidence, finding_of(whole_, "memory_growth")->evidence);
}

TEST_F(History, HasEveryIterationOfHostsWhoseClocksDiffer) {
  JobPlan plan = long_job();
  plan.ranks_per_host = 2;
  plan.skew_ns = 200 * kMillisecond;
  plan.probes = true;
  record(plan, kLimitBytes);
  expect_same_iterations();
  EXPECT_LE(stored_bytes_, kLimitBytes);
  EXPECT_EQ(limited_.verdict(), whole_.verdict());
  EXPECT_TRUE(limited_.changes.empty());
}

TEST_F(History, HasEveryIterationOfAHostThatRunsAheadOfItsGpu) {
  JobPlan plan = long_job();
  plan.syncs = false;
  record(plan, kLimitBytes);
  expect_same_iterations();
}

TEST_F(History, HasEveryIterationOfAJobThatMarksNone) {
  record(long_job(), kLimitBytes, false);
  expect_same_iterations();
}

TEST_F(History, HasEveryIterationAndTheBubbleOfAPipeline) {
  record({.data = 2, .pipeline = 2, .layers = 1, .iterations = 600}, kLimitBytes);
  expect_same_iterations();
  const auto bubble_ns = [](const Result& result) {
    return result.steady.value_or(analysis::Steady{}).budget.bubble_ns.value_or(0);
  };
  EXPECT_GT(bubble_ns(whole_), 0);
  EXPECT_EQ(bubble_ns(limited_), bubble_ns(whole_));
}

TEST_F(History, NamesAStragglerWhoseEventsAreAllEvicted) {
  JobPlan plan = long_job();
  plan.faults.push_back(
      {.ranks = {2}, .iterations = steps_from(200, 400), .delay_ns = 30 * kMillisecond});
  record(plan, kLimitBytes);
  ASSERT_GT(limited_.history.value_or(analysis::HistoryUse{}).first_read, 400);
  const Finding* found = finding_of(limited_, "straggler");
  ASSERT_NE(found, nullptr);
  EXPECT_EQ(found->ranks, std::vector{Rank{2}});
  EXPECT_NE(found->message.find("load_batch"), std::string::npos) << found->message;
  EXPECT_NEAR(found->iterations.front(), 200, 2);
  EXPECT_NEAR(found->iterations.back(), 399, 2);
  const Nanos true_gain_ns = true_length(plan) - true_length(long_job());
  EXPECT_NEAR(found->gain_ns.value_or(0), true_gain_ns, 0.1 * true_gain_ns);
}

TEST_F(History, SaysWhenStepsGrewAndWhoseGpuItWas) {
  JobPlan plan = long_job();
  plan.faults.push_back({.kind = FaultKind::kSlowGpu,
                         .ranks = {3},
                         .iterations = steps_from(413, 1200),
                         .factor = 1.15});
  record(plan, kLimitBytes);
  for (const Result* result : {&whole_, &limited_}) {
    ASSERT_EQ(result->changes.size(), 1);
    EXPECT_NEAR(result->changes[0].iteration, 413, 1);
    EXPECT_EQ(result->changes[0].cause, "gpu");
    EXPECT_EQ(result->changes[0].ranks, std::vector{Rank{3}});
    const Finding* found = finding_of(*result, "straggler");
    ASSERT_NE(found, nullptr);
    EXPECT_EQ(found->ranks, std::vector{Rank{3}});
    EXPECT_NE(found->message.find(result->changes[0].message), std::string::npos);
  }
}

TEST_F(History, MakesAFindingOfASlowdownOfAllRanks) {
  JobPlan plan = long_job();
  plan.faults.push_back({.kind = FaultKind::kSlowGpu,
                         .ranks = {0, 1, 2, 3},
                         .iterations = steps_from(700, 1200),
                         .factor = 1.12});
  record(plan, kLimitBytes);
  const Finding* found = finding_of(limited_, "slowdown");
  ASSERT_NE(found, nullptr);
  EXPECT_EQ(found->cause, "gpu");
  EXPECT_TRUE(found->ranks.empty());
  EXPECT_NEAR(found->iterations.front(), 700, 1);
  const Nanos true_gain_ns = true_length(plan) - true_length(long_job());
  EXPECT_NEAR(found->gain_ns.value_or(0), true_gain_ns, 0.1 * true_gain_ns);
}

TEST_F(History, KeepsTheEventsOfASlowStepAndOfSomeTypicalOnes) {
  JobPlan plan = long_job();
  plan.faults.push_back({.ranks = {1}, .iterations = {150}, .delay_ns = 3 * kSecond});
  record(plan, kLimitBytes);
  expect_same_iterations();
  const std::vector<int> kept = limited_.history.value_or(analysis::HistoryUse{}).kept_iterations;
  EXPECT_EQ(std::ranges::count(kept, 150), 1);
  EXPECT_GT(kept.size(), 1);
  const std::vector<analysis::PathSegment>& path = limited_.iterations.at(150).critical_path;
  EXPECT_TRUE(std::ranges::any_of(path, [](const analysis::PathSegment& segment) {
    return segment.rank == Rank{1} && segment.interval.length() > 2 * kSecond;
  }));
  EXPECT_TRUE(limited_.iterations.at(0).critical_path.empty());
}

TEST_F(History, IsLeftOutOfAReportWithAnotherMarker) {
  record(long_job(), kLimitBytes);
  const Result other = report({.iteration_range = "load_batch"});
  EXPECT_NEAR(std::ssize(other.iterations),
              1200 - limited_.history.value_or(analysis::HistoryUse{}).first_read, 3);
  ASSERT_FALSE(other.quality.warnings.empty());
  EXPECT_NE(other.quality.warnings.back().find("are left out"), std::string::npos);
}

TEST_F(History, SaysSoIfItsRowsAreDamaged) {
  record(long_job(), kLimitBytes);
  std::fstream(run_.histories.at(0).rows, std::ios::in | std::ios::out).seekp(200) << "damage";
  const Result damaged = report();
  EXPECT_LT(damaged.iterations.size(), 1200);
  EXPECT_EQ(damaged.iterations.back().index, 1199);
  ASSERT_FALSE(damaged.quality.warnings.empty());
  EXPECT_NE(damaged.quality.warnings.back().find("damaged"), std::string::npos);
}

}  // namespace
}  // namespace dprof::aggregator
