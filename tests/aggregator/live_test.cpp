// The size limit and the status, apart from any connection.
#include <gtest/gtest.h>

#include "aggregator/live/size_limit.h"
#include "aggregator/live/status.h"
#include "tests/support/temporary_directory.h"

namespace dprof::aggregator {
namespace {

/// A run in which every chunk has a segment to itself, and is stored `copies` times.
void write_run(const std::filesystem::path& directory, int chunks, int copies) {
  write_manifest(directory, {.name = "job", .job_id = "a"});
  SegmentWriter writer(directory, 1);
  ChunkEncoder encoder({1}, 0);
  for (Nanos time = 0; time < chunks; ++time) {
    Batch batch;
    batch.heartbeats.push_back({{time}});
    const std::string chunk = encoder.encode(batch).at(0);
    for (int copy = 0; copy < copies; ++copy) {
      writer.append(read_chunk_header(chunk).value_or(ChunkHeader{}), chunk);
    }
  }
}

TEST(SizeLimit, EvictsNothingFromAResumedRunThatFits) {
  const test::TemporaryDirectory folder;
  write_run(folder.path(), 400, 1);
  SizeLimit unlimited(folder.path(), std::nullopt, {});
  unlimited.enforce({});
  SizeLimit limit(folder.path(), unlimited.stored_bytes() + (20 << 10), {});
  EXPECT_TRUE(limit.enforce({}).empty());
  EXPECT_EQ(limit.stored_bytes(), unlimited.stored_bytes());
}

TEST(SizeLimit, CountsAChunkThatWasStoredTwiceAsEvictedOnce) {
  const test::TemporaryDirectory folder;
  write_run(folder.path(), 10, 2);
  SizeLimit(folder.path(), 1, {}).enforce({.has_ended = true});
  EXPECT_EQ(open_run_directories({folder.path()}).quality.at("evicted_events"), 10);
}

TEST(Status, CountsTheBytesOfABondAndItsMembersOnce) {
  analysis::Result recent{.extent = {{0}, {kSecond}}};
  recent.rows.push_back({.host = "node"});
  const auto add = [&](const char* port, PortKind kind, std::int64_t bytes) {
    recent.fabric.links.push_back(
        {.host = "node", .port = port, .kind = kind, .tx_bytes = bytes, .rx_bytes = 0});
  };
  add("eth0", PortKind::kEthernet, 30);
  add("bond0", PortKind::kEthernet, 50);
  add("eth1", PortKind::kEthernet, 20);
  add("mlx5_0:1", PortKind::kInfiniBand, 400);
  EXPECT_EQ(summarise_status(recent, {}).ranks.at(0).tx_bytes_per_s, 450);
}

TEST(Status, LeavesCutStepsAndWarmUpOutOfARanksMean) {
  analysis::Result recent{.rows = {{}}};
  const auto mean_after_adding = [&](Nanos span_ns, analysis::IterationClass its_class) {
    recent.iterations.push_back(
        {.rows = {{.figures = {.span_ns = span_ns}}}, .iteration_class = its_class});
    return summarise_status(recent, {}).ranks.at(0).step_ns;
  };
  EXPECT_EQ(mean_after_adding(3, analysis::IterationClass::kSteady), 3);
  EXPECT_EQ(mean_after_adding(900, analysis::IterationClass::kWarmup), 900);
  EXPECT_EQ(mean_after_adding(100, analysis::IterationClass::kSteady), 100);
  EXPECT_EQ(mean_after_adding(300, analysis::IterationClass::kSlow), 100);
  EXPECT_EQ(mean_after_adding(5, analysis::IterationClass::kSteady), 200);
}

}  // namespace
}  // namespace dprof::aggregator
