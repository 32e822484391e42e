// The clock estimator, on simulated probes whose truth is known.
#include "clocksync/probe_fit.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>
#include <utility>

#include "transport/probe_filter.h"

namespace dprof::clocksync {
namespace {

constexpr Nanos kDay = 86'400 * kSecond;

/// Reads `offset_ns` ahead of true time at first, and drifts at one rate and then another.
struct SimulatedClock {
  std::string name;
  Nanos offset_ns = 0;
  double ppm = 0;
  double later_ppm = 0;
  Nanos change_at = 0;

  Nanos read(Nanos time) const {
    const auto before = static_cast<double>(std::min(time, change_at));
    const auto after = static_cast<double>(std::max<Nanos>(time - change_at, 0));
    return time + offset_ns + std::llround((ppm * before + later_ppm * after) * 1e-6);
  }
};

struct SimulatedPath {
  Nanos out_ns = 10'000;
  Nanos back_ns = 10'000;
  double jitter_ns = 3000;
  Interval<Nanos> queueing{};  ///< While the way out adds 5 to 20 ms.
  Interval<Nanos> silent{};
  Nanos cold_ns = 0;  ///< Added each way to all probes but one in 100, as on an idle host.
};

class ProbeFit : public testing::Test {
 protected:
  void probe(const SimulatedClock& from, const SimulatedClock& to, const SimulatedPath& path) {
    Process& process = run_.processes.emplace_back();
    process.clock = from.name;
    process.host = from.name;
    transport::ProbeFilter filter;
    std::exponential_distribution<double> jitter(1 / path.jitter_ns);
    for (Nanos burst = 0; burst <= length_; burst += 40 * kMillisecond) {
      for (Nanos sent = burst; sent < burst + 3 * kMillisecond; sent += kMillisecond) {
        const bool queues = path.queueing.start <= sent && sent < path.queueing.end;
        const Nanos queue = queues ? 5 * kMillisecond + random_() % (15 * kMillisecond) : 0;
        const Nanos cold = path.cold_ns > 0 && random_() % 100 != 0 ? path.cold_ns : 0;
        const Nanos received = sent + path.out_ns + queue + cold + std::llround(jitter(random_));
        const Nanos replied = received + 30'000;
        const Nanos returned = replied + path.back_ns + cold + std::llround(jitter(random_));
        if (sent < path.silent.start || sent >= path.silent.end) {
          filter.add({{from.read(sent)},
                      {from.read(returned)},
                      process.facts.strings.intern(to.name),
                      to.read(received),
                      to.read(replied)});
        }
      }
    }
    process.facts.probes = filter.take(true);
  }

  /// The worst error over the run, which must lie within the fit's bound.
  Nanos worst_error(const SimulatedClock& clock, const SimulatedClock& reference) {
    fit_ = fit_from_probes(run_, reference.name).at(clock.name);
    Nanos worst = 0;
    AlignedTime previous = AlignedTime::min();
    for (Nanos time = 3 * kMillisecond; time < length_; time += 7 * kMillisecond) {
      const AlignedTime aligned = fit_.to_aligned({clock.read(time)});
      worst = std::max(worst, std::abs(aligned.ns - reference.read(time)));
      EXPECT_GT(aligned, std::exchange(previous, aligned));
    }
    EXPECT_LE(worst, fit_.bound_ns().value_or(-1));
    return worst;
  }

  const SimulatedClock base_{"base"};
  Nanos length_ = 10 * kSecond;
  dprof::Run run_;
  ClockFit fit_;
  std::mt19937_64 random_{7};
};

TEST_F(ProbeFit, RecoversAnOffsetOfDays) {
  const SimulatedClock far{"far", 3 * kDay};
  probe(far, base_, {});
  EXPECT_LE(worst_error(far, base_), 5 * kMicrosecond);
  EXPECT_LE(fit_.bound_ns(), 40 * kMicrosecond);
  EXPECT_EQ(fit_.method(), Method::kProbes);
  EXPECT_NEAR(median_round_trips(run_).at("far"), 23'000, 3000);
}

TEST_F(ProbeFit, RecoversASteadyDriftAndKeepsAStraggler) {
  length_ = 60 * kSecond;
  const SimulatedClock drifting{"drifting", 5 * kMillisecond, 50, 50};
  probe(drifting, base_, {});
  worst_error(drifting, base_);
  EXPECT_NEAR(fit_.drift_ppm().value_or(0), 50, 0.2);
  const Nanos on_time = 50 * kSecond;
  const AlignedTime late = fit_.to_aligned({drifting.read(on_time + 2 * kMillisecond)});
  EXPECT_NEAR(late.ns - on_time, 2 * kMillisecond, 5 * kMicrosecond);
}

TEST_F(ProbeFit, FollowsADriftThatReverses) {
  const SimulatedClock drifting{"drifting", -kSecond, 100, -100, 7 * kSecond};
  probe(drifting, base_, {});
  EXPECT_LE(worst_error(drifting, base_), 10 * kMicrosecond);
}

TEST_F(ProbeFit, FollowsADriftThatReversesWhereFewProbesAreQuick) {
  length_ = 4 * kSecond;
  for (int round = 0; round < 10; ++round) {
    run_ = {};
    const SimulatedClock drifting{"drifting", kDay, 100, -100,
                                  2 * kSecond + round * 13 * kMillisecond};
    probe(drifting, base_, {.out_ns = 1500, .back_ns = 1500, .jitter_ns = 700, .cold_ns = 2500});
    EXPECT_LE(worst_error(drifting, base_), 5 * kMicrosecond) << "round " << round;
  }
}

TEST_F(ProbeFit, FollowsADriftThatReversesAfterProbesHaveThinnedOut) {
  length_ = 300 * kSecond;
  const SimulatedClock drifting{"drifting", 0, 100, -100, 250'500 * kMillisecond};
  probe(drifting, base_, {.out_ns = 1000, .back_ns = 1000, .jitter_ns = 500});
  EXPECT_LT(run_.processes[0].facts.probes.size(), 3400U);
  EXPECT_LE(worst_error(drifting, base_), 10 * kMicrosecond);
}

TEST_F(ProbeFit, ReachesBackBeforeTheFirstProbeWithTheDriftOfThatTime) {
  const SimulatedClock drifting{"drifting", kSecond, 100, -100, 1200 * kMillisecond};
  probe(drifting, base_, {.jitter_ns = 500, .silent = {0, 500 * kMillisecond}});
  // A probe of itself, which aligns nothing, makes the clock's span begin at the start.
  Batch& facts = run_.processes[0].facts;
  facts.probes.push_back({{kSecond}, {kSecond}, facts.strings.intern("drifting")});
  EXPECT_LE(worst_error(drifting, base_), 5 * kMicrosecond);
}

TEST_F(ProbeFit, TrustsTheCalmDirectionWhileTheOtherQueues) {
  const SimulatedClock busy{"busy", kSecond, 30, 30};
  probe(busy, base_, {.queueing = {kSecond, 9 * kSecond}});
  EXPECT_LE(worst_error(busy, base_), 20 * kMicrosecond);
}

TEST_F(ProbeFit, SeesThroughAQueueThatNeverEmpties) {
  const SimulatedClock busy{"busy", kSecond, 30, 30};
  probe(busy, base_, {.queueing = {0, 2 * length_}});
  EXPECT_LE(worst_error(busy, base_), 20 * kMicrosecond);
}

TEST_F(ProbeFit, TakesALongPathThatJittersOneWayAsSymmetric) {
  const SimulatedClock far{"far", kSecond};
  probe(
      far, base_,
      {.out_ns = 400 * kMillisecond, .back_ns = 400 * kMillisecond, .queueing = {0, 2 * length_}});
  EXPECT_LE(worst_error(far, base_), 10 * kMillisecond);
}

TEST_F(ProbeFit, ItsBoundOwnsUpToALopsidedPath) {
  const SimulatedClock far{"far", kSecond};
  probe(far, base_, {.out_ns = 900'000, .back_ns = 1000});
  EXPECT_GT(worst_error(far, base_), 400 * kMicrosecond);
}

TEST_F(ProbeFit, ChainsThroughAggregatorsOnClocksOfTheirOwn) {
  const SimulatedClock first{"first", kDay, -20, -20};
  const SimulatedClock second{"second", -7 * kSecond, 40, 40};
  const SimulatedClock far{"far", 9 * kDay, 80, 80};
  probe(base_, first, {});
  probe(second, first, {});
  probe(far, second, {});
  run_.processes.emplace_back().clock = "never probed";
  EXPECT_LE(worst_error(far, base_), 10 * kMicrosecond);
  EXPECT_FALSE(fit_from_probes(run_, "base").contains("never probed"));
  EXPECT_TRUE(fit_from_probes(run_, "never probed").empty());
}

TEST_F(ProbeFit, TheTruthLiesWithinTheBoundOnAnyPath) {
  length_ = 3 * kSecond;
  const auto below = [&](Nanos limit) { return static_cast<Nanos>(random_() % limit); };
  const auto any_clock = [&](const char* name) {
    return SimulatedClock{name, below(kDay), static_cast<double>(below(201) - 100),
                          static_cast<double>(below(201) - 100), below(length_)};
  };
  for (int trial = 0; trial < 100; ++trial) {
    SCOPED_TRACE(trial);
    run_.processes.clear();
    const SimulatedClock aggregator{"aggregator", below(kDay)};
    const std::array clocks{any_clock("reference"), any_clock("other")};
    for (const SimulatedClock& clock : clocks) {
      const Nanos scale = Nanos{1000} << below(10);
      probe(clock, aggregator,
            {.out_ns = below(scale),
             .back_ns = below(scale),
             .jitter_ns = 1 + static_cast<double>(below(scale)),
             .queueing = {below(length_), below(2 * length_)},
             .silent = {kSecond + below(kSecond), below(length_)}});
    }
    worst_error(clocks[1], clocks[0]);
  }
}

TEST_F(ProbeFit, OneProbeIsEnoughAndImpossibleOnesAreIgnored) {
  Process& process = run_.processes.emplace_back();
  process.clock = "far";
  const StringId peer = process.facts.strings.intern("base");
  process.facts.probes = {{{1000}, {1100}, peer, 40, 60},
                          {{900}, {800}, peer, 0, 0},
                          {LocalTime::min(), LocalTime::max(), peer, 0, 0}};
  const ClockFit fit = fit_from_probes(run_, "base").at("far");
  EXPECT_EQ(fit.offset_at({1050}), 1000);
  EXPECT_GE(fit.bound_ns(), 40);
}

}  // namespace
}  // namespace dprof::clocksync
