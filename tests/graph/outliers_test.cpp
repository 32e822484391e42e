// Delays among times as noisy as those of a shared host, whose cores change speed every few steps.
#include "analysis/blame/outliers.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "analysis/blame/excess.h"

namespace dprof::analysis {
namespace {

using ::testing::IsEmpty;

constexpr int kSteps = 48;
constexpr int kJobs = 40;

std::vector<int> all_steps() {
  std::vector<int> steps(kSteps);
  std::iota(steps.begin(), steps.end(), 0);
  return steps;
}

/// Four peers, each at a level between 30 and 40 ms that holds for 10 steps on average.
std::vector<Series> drifting_peers(std::mt19937& random) {
  std::uniform_real_distribution level(30e6, 40e6);
  std::normal_distribution noise(0.0, 1e6);
  std::bernoulli_distribution changes(0.1);
  std::vector<Series> peers(4);
  for (Series& peer : peers) {
    for (double usual = level(random); peer.size() < kSteps;) {
      usual = changes(random) ? level(random) : usual;
      peer.push_back(usual + noise(random));
    }
  }
  return peers;
}

void delay_every_fourth_step(Series& peer, double ns) {
  for (int step = 1; step < kSteps; step += 4) {
    peer[step] += ns;
  }
}

int count_late_in_every_fourth_step(const std::vector<Outlier>& outliers, std::size_t peer) {
  const auto outlier = std::ranges::find(outliers, peer, &Outlier::peer);
  int count = 0;
  for (int step = 1; outlier != outliers.end() && step < std::ssize(outlier->occasional);
       step += 4) {
    count += outlier->occasional[step] > 0 ? 1 : 0;
  }
  return count;
}

TEST(Cycles, ADelayWithinTheDriftIsFoundByItsCycle) {
  std::mt19937 random(1);
  int found = 0;
  for (int job = 0; job < kJobs; ++job) {
    std::vector<Series> peers = drifting_peers(random);
    delay_every_fourth_step(peers[2], 5e6);
    found += count_late_in_every_fourth_step(find_outliers(peers, all_steps(), {}), 2) >= 9 ? 1 : 0;
  }
  EXPECT_GE(found, 0.9 * kJobs);
}

TEST(Cycles, PeersThatAllTakeTurnsAreNoOutliers) {
  std::mt19937 random(7);
  std::normal_distribution noise(10e6, 0.5e6);
  // In some of these runs, not every peer's turn comes often enough to be a cycle.
  for (int length = 16; length <= 70; ++length) {
    std::vector<int> steps(length);
    std::iota(steps.begin(), steps.end(), 0);
    std::vector<Series> peers(4, Series(length));
    for (std::size_t peer = 0; peer < peers.size(); ++peer) {
      for (const int step : steps) {
        peers[peer][step] = noise(random) + ((peer + step) % 4 == 0 ? 80e6 : 0);
      }
    }
    EXPECT_THAT(find_outliers(peers, steps, {}), IsEmpty()) << length << " steps";
  }
}

TEST(Cycles, WorkThatAllPeersRepeatIsNoDelay) {
  std::mt19937 random(2);
  for (int job = 0; job < kJobs; ++job) {
    std::vector<Series> peers = drifting_peers(random);
    for (Series& peer : peers) {
      delay_every_fourth_step(peer, 5e6);
    }
    const std::vector<Outlier> outliers = find_outliers(peers, all_steps(), {});
    for (std::size_t peer = 0; peer < peers.size(); ++peer) {
      EXPECT_LT(count_late_in_every_fourth_step(outliers, peer), 9) << "job " << job;
    }
  }
}

TEST(Cycles, ADelayWithinTheNoiseIsFoundInTheSteadierPart) {
  std::mt19937 random(5);
  std::vector<Series> peers = drifting_peers(random);
  std::vector<Series> steadier_part(peers.size(), Series(kSteps));
  delay_every_fourth_step(peers[2], 1.5e6);
  delay_every_fourth_step(steadier_part[2], 1.5e6);
  ASSERT_EQ(count_late_in_every_fourth_step(find_outliers(peers, all_steps(), {}), 2), 0);
  EXPECT_GT(
      count_late_in_every_fourth_step(find_outliers(peers, all_steps(), {}, steadier_part), 2), 0);
}

TEST(Outliers, ADelayInEveryStepNeedOnlyMatchTheNoiseOfOne) {
  constexpr int kLongRun = 400;
  std::mt19937 random(6);
  std::normal_distribution noise(30e6, 3e6);
  std::vector<int> steps(kLongRun);
  std::iota(steps.begin(), steps.end(), 0);
  std::vector<Series> peers(4, Series(kLongRun));
  for (std::size_t peer = 0; peer < peers.size(); ++peer) {
    std::ranges::generate(peers[peer], [&] { return noise(random) + (peer == 1 ? 3.8e6 : 0); });
  }
  const std::vector<Outlier> outliers = find_outliers(peers, steps, {});
  ASSERT_EQ(outliers.size(), 1U);
  EXPECT_EQ(outliers[0].peer, 1U);
  EXPECT_NEAR(sum_of(outliers[0].persistent) / kLongRun, 3.8e6, 0.4e6);
  EXPECT_THAT(find_outliers(peers, steps, {.least_noise_share = 0.1}), IsEmpty());
}

TEST(DelayLengths, NoiseIsNoPartOfADelay) {
  std::mt19937 random(3);
  std::normal_distribution noise(30e6, 1e6);
  std::vector<Series> peers(4, Series(kSteps));
  for (Series& peer : peers) {
    std::ranges::generate(peer, [&] { return noise(random); });
  }
  ASSERT_THAT(find_outliers(peers, all_steps(), {}), IsEmpty());
  delay_every_fourth_step(peers[0], 10e6);
  delay_every_fourth_step(peers[3], 10e6);
  peers[3][21] += 30e6;

  const std::vector<Outlier> outliers = find_outliers(peers, all_steps(), {});
  ASSERT_EQ(outliers.size(), 2);
  for (const Outlier& outlier : outliers) {
    EXPECT_THAT(outlier.persistent, IsEmpty());
    for (int step = 0; step < kSteps; ++step) {
      const bool is_longer = outlier.peer == 3 && step == 21;
      EXPECT_NEAR(outlier.occasional[step],
                  is_longer       ? 40e6
                  : step % 4 == 1 ? 10e6
                                  : 0,
                  is_longer ? 3e6 : 0.7e6)
          << "peer " << outlier.peer << ", step " << step;
    }
  }
}

TEST(DelayLengths, ASecondLatePeerDoesNotShortenADelay) {
  constexpr double kDelayNs = 3e6;
  std::mt19937 random(4);
  std::normal_distribution noise(30e6, 1e6);
  for (const std::size_t late : {1, 2}) {
    Series delays;
    for (int job = 0; job < kJobs; ++job) {
      std::vector<Series> peers(4, Series(kSteps));
      for (std::size_t peer = 0; peer < peers.size(); ++peer) {
        std::ranges::generate(peers[peer],
                              [&] { return noise(random) + (peer < late ? kDelayNs : 0); });
      }
      const std::vector<Outlier> outliers = find_outliers(peers, all_steps(), {});
      ASSERT_GE(outliers.size(), late);
      delays.push_back(sum_of(outliers.front().persistent) / kSteps);
    }
    EXPECT_NEAR(sum_of(delays) / kJobs, kDelayNs, 0.05 * kDelayNs) << late << " late";
  }
}

TEST(DelayLengths, AHostsDelayIsPutInThePieceThatItsPeerLacks) {
  Graph graph;
  graph.are_iterations = true;
  graph.periods.resize(1);
  graph.first_node = {0, 2, 4};
  graph.lanes.assign(2, std::vector<GraphLane>(1));
  for (const float work_ns : {17e6F, 9e6F, 17e6F, 1e6F}) {
    Node& node = graph.nodes.emplace_back();
    node.kind = NodeKind::kHost;
    node.iteration = 0;
    node.work_ns = work_ns;
  }
  const std::vector<Overrun> overruns = locate(graph, {0, Side::kHost, {8e6}, 1});
  ASSERT_EQ(overruns.size(), 1);
  EXPECT_EQ(overruns.front().node, 1);
  EXPECT_DOUBLE_EQ(overruns.front().ns, 8e6);
}

}  // namespace
}  // namespace dprof::analysis
