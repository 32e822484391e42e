// Warm-up, steady and slow iterations, told apart by their lengths.

#include "analysis/iterations/classes.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

namespace dprof::analysis {
namespace {

/// Stands for a partial iteration among lengths.
constexpr double kCut = -1;

/// The initial of each one's class, with "." for steady. Lengths are in milliseconds.
std::string classes_of(const Series& milliseconds) {
  std::vector<Iteration> iterations;
  IterationLengths lengths;
  for (const double ms : milliseconds) {
    iterations.push_back(
        {.index = static_cast<int>(iterations.size()),
         .interval = {{0}, {std::llround(std::abs(ms) * kMillisecond)}},
         .iteration_class = ms == kCut ? IterationClass::kPartial : IterationClass::kSteady});
    lengths.add(iterations.back());
  }
  const IterationClasses classes = lengths.classes();
  std::string initials;
  for (const Iteration& iteration : iterations) {
    const IterationClass its_class = classes.of(iteration);
    initials += its_class == IterationClass::kSteady ? '.' : name_of(its_class).front();
  }
  return initials;
}

Series repeated(const Series& pattern, int times) {
  Series all;
  for (int i = 0; i < times; ++i) {
    all.insert(all.end(), pattern.begin(), pattern.end());
  }
  return all;
}

Series joined(Series first, const Series& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

TEST(Classes, LongStepsAreWarmUpAtTheStartAndSlowLater) {
  EXPECT_EQ(classes_of({6400, 410, 136, 135, 900, 136}), "ww..s.");
  EXPECT_EQ(classes_of({36, 234, 37, 33}), ".s..");
  EXPECT_EQ(classes_of({100, 100, 100, 100, 600}), "....s");
}

TEST(Classes, StepsThatRepeatExactlyStillHaveRoom) {
  EXPECT_EQ(classes_of(joined(repeated({100}, 10), {115, 125})), "...........s");
}

TEST(Classes, HiccupsDoNotMakeStallsASecondKindOfStep) {
  EXPECT_EQ(classes_of(joined(repeated({10, 10, 19, 310}, 3), repeated({10, 10, 10, 310}, 2))),
            "..ss..ss..ss...s...s");
}

TEST(Classes, APeriodicStallIsSlowUntilItIsASecondKindOfStep) {
  EXPECT_EQ(classes_of(repeated({100, 100, 100, 600}, 3)), "...s...s...s");
  EXPECT_EQ(classes_of(repeated({100, 100, 600}, 4)), "..s..s..s..s");
  EXPECT_EQ(classes_of(repeated({100, 180}, 6)), "............");
  EXPECT_EQ(classes_of(repeated({180, 100}, 6)), "............");
  EXPECT_EQ(classes_of(joined(joined({5000}, repeated({100, 180}, 5)), {900})), "w..........s");
}

TEST(Classes, CompilationCanOutnumberTheStepsAfterIt) {
  EXPECT_EQ(classes_of({9000, 8000, 8500, 8000, 50, 51}), "wwww..");
  EXPECT_EQ(classes_of(joined(repeated({1000}, 9), {100, 100, 100})), "wwwwwwwww...");
}

TEST(Classes, ShorterStepsAtTheEndMakeNoWarmUpOfTheRest) {
  EXPECT_EQ(classes_of(joined(repeated({100}, 9), {30, 30, 30})), "............");
  EXPECT_EQ(classes_of({100, 100, 100, 100, 2}), ".....");
}

TEST(Classes, AFirstStepThatLacksItsLoadingIsWarmUp) {
  EXPECT_EQ(classes_of({8, 158, 160, 159}), "w...");
  EXPECT_EQ(classes_of({8, 158}), "w.");
  EXPECT_EQ(classes_of({8, 7000, 158, 160, 159}), "ww...");
  EXPECT_EQ(classes_of({150, 158, 160, 159}), "....");
}

TEST(Classes, FewStepsMustDifferByMore) {
  EXPECT_EQ(classes_of({}), "");
  EXPECT_EQ(classes_of({6400}), ".");
  EXPECT_EQ(classes_of({6400, 136}), "w.");
  EXPECT_EQ(classes_of({6400, 410, 136}), "ww.");
  EXPECT_EQ(classes_of({100, 101, 130, 100}), "....");
}

TEST(Classes, PartialStepsHaveNoSay) {
  EXPECT_EQ(classes_of({kCut, 900, 100, 100, kCut, kCut, kCut, kCut}), "pw..pppp");
  EXPECT_EQ(classes_of({100, kCut}), ".p");
  EXPECT_EQ(classes_of({kCut, kCut}), "pp");
}

TEST(Classes, WarmUpOfAnyLengthChangesNoLaterClass) {
  std::mt19937 random(1);
  std::normal_distribution<double> usual(100, 2);
  std::uniform_real_distribution<double> factor(6, 100);
  for (int trial = 0; trial < 200; ++trial) {
    const std::size_t warm_up = random() % 60;
    Series lengths;
    std::string expected;
    for (std::size_t i = 0; i < warm_up + 30; ++i) {
      const bool is_slow = i > warm_up && (i - warm_up) % 7 == 0;
      lengths.push_back(usual(random) * (i < warm_up || is_slow ? factor(random) : 1));
      expected += i < warm_up ? 'w' : is_slow ? 's' : '.';
    }
    EXPECT_EQ(classes_of(lengths), expected);
  }
}

TEST(Classes, BatchesOfVaryingLengthAreSteadyHoweverMuchTheyVary) {
  std::mt19937 random(2);
  std::uniform_real_distribution<double> even(20, 200);
  std::lognormal_distribution<double> skewed(4, 0.5);
  std::string all;
  for (int trial = 0; trial < 200; ++trial) {
    Series lengths(12 + random() % 100);
    std::ranges::generate(lengths, [&] { return trial % 2 == 0 ? even(random) : skewed(random); });
    all += classes_of(lengths);
  }
  EXPECT_GT(100 * std::ranges::count(all, '.'), 98 * std::ssize(all));
}

TEST(Classes, TheQuickEstimateAgreesOnALongRun) {
  IterationLengths lengths;
  for (Nanos step = 0; step < 5000; ++step) {
    lengths.add(step < 3 || step % 100 == 0 ? kSecond : kMillisecond + step % 7);
  }
  EXPECT_EQ(lengths.classes().first_settled, 3);
  EXPECT_EQ(lengths.recent_classes(32).first_settled, 3);
  EXPECT_EQ(lengths.recent_classes(32).longest_steady_ns, lengths.classes().longest_steady_ns);
}

TEST(Classes, RoundingKeepsALengthOnItsSideOfAnyLimit) {
  std::mt19937_64 random(3);
  for (int trial = 0; trial < 1000; ++trial) {
    const auto ns = static_cast<Nanos>(random() >> (20 + random() % 40));
    EXPECT_GE(rounded_length(ns), ns);
    EXPECT_LE(rounded_length(ns), ns + ns / 100);
    EXPECT_EQ(rounded_length(rounded_length(ns)), rounded_length(ns));
  }
}

TEST(Robust, WildAndUnknownValuesDoNotSway) {
  EXPECT_EQ(lower_median({4, NAN, 1, 1e9, 2}), 2);
  EXPECT_EQ(quantile({5, 1, 4, 2, 3}, 0.75), 4);
  EXPECT_NEAR(robust_sigma({9, 10, 11, NAN, 1e9}), 1.48, 0.01);
  EXPECT_TRUE(std::isnan(lower_median({NAN})));
  EXPECT_EQ(robust_sigma({}), 0);
}

}  // namespace
}  // namespace dprof::analysis
