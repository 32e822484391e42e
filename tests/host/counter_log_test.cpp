#include "collector/host/counter_log.h"

#include <gmock/gmock.h>

#include <random>

#include "collector/host/counter_sampler.h"
#include "trace/errors.h"
#include "trace/metrics.h"

namespace dprof::collector {
namespace {

TEST(CounterLog, LeavingOutSteadyReadingsChangesNoRate) {
  std::mt19937 random(1);
  CounterLog log;
  PortLog& port = log.port({.name = "eth0"});
  std::vector<std::int64_t> truth{0};
  for (std::int64_t step = 0; step < 1000; ++step) {
    port.count(metric::kTxBytes, 0, truth.back());
    log.commit({step}, step == 999);
    truth.push_back(truth.back() + static_cast<std::int64_t>(random() % 20 == 0 ? 7 : 0));
  }
  const std::vector<CounterSample>& samples = log.rows().counters;
  EXPECT_LT(samples.size(), 200U);
  EXPECT_EQ(samples.back().time.ns, 999);
  for (std::size_t i = 1; i < samples.size(); ++i) {
    EXPECT_EQ(samples[i].value, truth[samples[i].time.ns]);
    EXPECT_TRUE(samples[i].time - samples[i - 1].time == 1 ||
                samples[i].value == samples[i - 1].value);
  }
}

TEST(CounterLog, ASteadyGaugeEndsAtItsLastReadingEvenIfTheFinalOneFails) {
  CounterLog log;
  PortLog& port = log.port({.name = "gpu0"});
  for (std::int64_t step = 0; step < 5; ++step) {
    port.gauge(metric::kSmActivePct, 50);
    log.commit({step});
  }
  log.commit({5}, true);
  EXPECT_EQ(log.rows().counters.back().time.ns, 4);
}

TEST(CounterLog, AFallFromLowDownIsAResetEvenInACounterThatWraps) {
  CounterLog log;
  PortLog& port = log.port({.name = "eth0"});
  port.count(metric::kTxBytes, 0, 5000, {Overflow::kWraps});
  EXPECT_EQ(port.count(metric::kTxBytes, 0, 30, {Overflow::kWraps}), 30);
  port.count(metric::kTxBytes, 0, std::uint64_t{1} << 40, {Overflow::kWraps});
  EXPECT_EQ(port.count(metric::kTxBytes, 0, 9, {Overflow::kWraps}), 9);
}

TEST(GpuChoice, TakesIndicesAndUuidsAndRefusesAnythingElse) {
  const GpuChoice choice = GpuChoice::parse("2,GPU-ab");
  EXPECT_TRUE(choice.contains(2, "GPU-ff"));
  EXPECT_TRUE(choice.contains(0, "GPU-abcd"));
  EXPECT_FALSE(choice.contains(1, "GPU-ff"));
  EXPECT_TRUE(GpuChoice::parse("none").none());
  for (const char* text : {"", "first", "0,x", "-1"}) {
    EXPECT_THROW(GpuChoice::parse(text), UsageError) << text;
  }
}

}  // namespace
}  // namespace dprof::collector
