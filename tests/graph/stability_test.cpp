// Who is blamed does not depend on other faults, on warm-up or on which iterations were found.
#include <gmock/gmock.h>

#include <numeric>
#include <random>
#include <set>

#include "analysis/blame/outliers.h"
#include "tests/graph/expectations.h"

namespace dprof::simulator {
namespace {

using analysis::Result;
using Blamed = std::set<std::pair<int, std::string>>;

constexpr std::uint64_t kDraws = 8;

Blamed blamed_in(const Result& result) {
  Blamed blamed;
  for (const analysis::Finding& finding : found(result, "straggler")) {
    for (const Rank rank : finding.ranks) {
      blamed.emplace(rank.value, finding.cause);
    }
  }
  return blamed;
}

std::pair<int, std::string> culprit_of(const Fault& fault) {
  return {fault.ranks.front(), fault.kind == FaultKind::kLateHost ? "host" : "gpu"};
}

JobPlan small_job(std::uint64_t seed, int ranks) {
  return {.seed = seed, .data = ranks, .layers = 2, .kernels = 4, .iterations = 24};
}

/// On either side, in every step or in every fourth, and of up to a few steps' length.
Fault draw_fault(std::minstd_rand& random, int rank, int iterations) {
  Fault fault{random() % 2 == 0 ? FaultKind::kLateHost : FaultKind::kSlowGpu, {rank}};
  fault.delay_ns = static_cast<Nanos>(8 + random() % 40) * kMillisecond;
  fault.factor = 1.8 + static_cast<double>(random() % 30) / 10;
  const bool is_occasional = random() % 2 == 0;
  for (auto late = static_cast<int>(2 + random() % 4); is_occasional && late < iterations;
       late += 4) {
    fault.iterations.push_back(late);
  }
  return fault;
}

TEST(Stability, AddingAFaultRemovesNoFinding) {
  for (std::uint64_t seed = 1; seed <= kDraws; ++seed) {
    std::minstd_rand random(seed);
    JobPlan plan = small_job(seed, 8);
    Blamed planted;
    for (int rank = 0; rank < 4; ++rank) {
      plan.faults.push_back(draw_fault(random, 2 * rank + 1, plan.iterations));
      planted.insert(culprit_of(plan.faults.back()));
      EXPECT_EQ(blamed_in(analysed(plan)), planted) << "seed " << seed;
    }
  }
}

TEST(Stability, EvenNoiseOfThePeersIsNoTailThatHidesSpikes) {
  std::mt19937 random(1);
  std::uniform_real_distribution noise(12e6, 17e6);
  std::vector<int> judged(24);
  std::iota(judged.begin(), judged.end(), 0);
  int found = 0;
  for (int job = 0; job < 20; ++job) {
    std::vector<analysis::Series> peers(4, analysis::Series(judged.size()));
    for (analysis::Series& peer : peers) {
      std::ranges::generate(peer, [&] { return noise(random); });
    }
    EXPECT_THAT(analysis::find_outliers(peers, judged, {}), ::testing::IsEmpty());
    for (std::size_t step = 0; step < judged.size(); step += 4) {
      peers[1][step] += 8e6;
    }
    const std::vector<analysis::Outlier> late = analysis::find_outliers(peers, judged, {});
    found += late.size() == 1 && late[0].peer == 1 ? 1 : 0;
  }
  EXPECT_GE(found, 18);
}

TEST(Stability, ThreeOfFourRanksCanBeLateNowAndThen) {
  JobPlan plan = small_job(1, 4);
  for (int rank = 0; rank < 3; ++rank) {
    plan.faults.push_back({FaultKind::kLateHost, {rank}, {2 + rank, 8 + rank, 14 + rank}});
  }
  EXPECT_EQ(blamed_in(analysed(plan)), (Blamed{{0, "host"}, {1, "host"}, {2, "host"}}));
}

TEST(Stability, EveryOneOfManyStragglersIsNamed) {
  JobPlan plan = small_job(1, 16);
  for (int rank = 0; rank < 10; ++rank) {
    plan.faults.push_back({FaultKind::kLateHost, {rank}, {2 + 2 * rank}, 60 * kMillisecond});
  }
  EXPECT_EQ(found(analysed(plan), "straggler").size(), 10U);
}

TEST(Stability, WarmUpOfAnyLengthChangesNoBlamedRank) {
  for (std::uint64_t seed = 1; seed <= kDraws; ++seed) {
    std::minstd_rand random(seed);
    const Fault fault = draw_fault(random, 2, 24);
    for (const int steps : {1, 3, 30}) {
      JobPlan plan = small_job(seed, 4);
      plan.iterations += steps;
      plan.faults = {fault};
      for (int& late : plan.faults.front().iterations) {
        late += steps;
      }
      std::vector<int> warm_up(steps);
      std::iota(warm_up.begin(), warm_up.end(), 0);
      // Each rank compiles for a time of its own.
      for (int rank = 0; rank < plan.ranks(); ++rank) {
        const auto delay_ns = static_cast<Nanos>(1 + random() % 20) * kSecond;
        plan.faults.push_back({FaultKind::kLateHost, {rank}, warm_up, delay_ns});
      }
      EXPECT_EQ(blamed_in(analysed(plan)), Blamed{culprit_of(fault)})
          << "seed " << seed << ", " << steps << " steps";
    }
  }
}

TEST(Stability, AnyChoiceOfIterationsChangesNoBlamedRank) {
  for (std::uint64_t seed = 1; seed <= kDraws; ++seed) {
    std::minstd_rand random(seed);
    JobPlan plan = small_job(seed, 4);
    Blamed planted;
    if (seed % 4 != 0) {
      plan.faults = {draw_fault(random, 1, plan.iterations)};
      planted = {culprit_of(plan.faults.front())};
    }
    for (const char* marker : {"", "none", "load_batch", "forward", "backward", "optimizer"}) {
      analysis::Options options;
      options.iteration_range = marker;
      EXPECT_EQ(blamed_in(analysed(plan, options)), planted) << "seed " << seed << ", " << marker;
    }
  }
}

TEST(Stability, ARankWithLessThanItsShareIsNotLateBesideIdleOnes) {
  JobPlan plan = small_job(1, 4);
  plan.recording = Recording::kMpi;
  plan.faults = {{.kind = FaultKind::kSlowGpu, .ranks = {0}, .factor = 200},
                 {.kind = FaultKind::kSlowGpu, .ranks = {1}, .factor = 40}};
  EXPECT_EQ(blamed_in(analysed(plan)), (Blamed{{0, "host"}}));
  plan.faults.back().factor = 200;
  EXPECT_EQ(blamed_in(analysed(plan)), (Blamed{{0, "host"}, {1, "host"}}));
}

TEST(Stability, ARankThatComputesAThousandTimesAsLongIsNamed) {
  for (const Recording recording : {Recording::kFull, Recording::kMpi}) {
    JobPlan plan = small_job(1, 4);
    plan.recording = recording;
    plan.ranks_per_host = 1;
    plan.skew_ns = 5 * kSecond;
    plan.faults = {{.kind = FaultKind::kSlowGpu, .ranks = {3}, .factor = 1000}};
    EXPECT_EQ(blamed_in(analysed(plan)),
              (Blamed{{3, recording == Recording::kMpi ? "host" : "gpu"}}));
  }
}

}  // namespace
}  // namespace dprof::simulator
