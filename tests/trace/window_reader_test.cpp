#include "trace/window_reader.h"

#include <gtest/gtest.h>

#include "tests/trace/random_batch.h"

namespace dprof::test {
namespace {

TEST(WindowReader, GivesShuffledBlocksInTimeOrderWhetherRawOrCompressed) {
  for (const std::size_t raw_bytes : {std::size_t{0}, SIZE_MAX}) {
    std::mt19937 random(1);
    RunBuilder builder(raw_bytes);
    for (int block = 0; block < 20; ++block) {
      Batch batch = kernels_from(static_cast<Nanos>(random() % 200'000), 2000);
      std::shuffle(batch.kernels.begin(), batch.kernels.end(), random);
      builder.add({1}, batch);
    }
    const dprof::Run run = builder.finish("");
    WindowReader reader(run.processes.at(0));
    std::vector<LocalTime> starts;
    int windows = 0;
    for (LocalTime before = reader.horizon(); const Batch* window = reader.next(); ++windows) {
      EXPECT_GE(window->kernels.front().start, before);
      EXPECT_LT(window->kernels.back().start, reader.horizon());
      EXPECT_EQ(window->strings[window->kernels[0].name], "gemm");
      for (const Kernel& kernel : window->kernels) {
        starts.push_back(kernel.start);
      }
      before = reader.horizon();
    }
    EXPECT_GT(windows, 1);
    EXPECT_EQ(starts.size(), 40'000U);
    EXPECT_TRUE(std::is_sorted(starts.begin(), starts.end()));
  }
}

TEST(WindowReader, GivesJustTheEventsThatTouchAnIntervalAfterAShift) {
  RunBuilder builder;
  builder.add({1}, kernels_from(0, 10));
  builder.shift({1}, 1000);
  const dprof::Run run = builder.finish("");
  const Batch some = read_events(run.processes.at(0), TableSet::all(), {{1014}, {1040}});
  ASSERT_EQ(some.kernels.size(), 3U);
  EXPECT_EQ(some.kernels[0].start.ns, 1010);
}

TEST(WindowReader, ReplacesAProvisionalOperationWithItsCompleteRow) {
  RunBuilder builder;
  Batch batch;
  batch.operations = {{.time = {5}, .id = 1}, {.time = {5}, .id = 2}};
  builder.add({1}, batch);
  batch.operations = {{.time = {5}, .id = 1, .correlation = 9}};
  builder.add({1}, batch);
  const Batch all = read_events(builder.finish("").processes.at(0));
  ASSERT_EQ(all.operations.size(), 2U);
  EXPECT_EQ(all.operations[0].correlation, 9U);
}

}  // namespace
}  // namespace dprof::test
