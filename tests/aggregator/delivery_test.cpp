// Whatever happens to the aggregator, sent = stored + spooled + lost.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include "aggregator/merge.h"
#include "tests/aggregator/loopback_fixture.h"
#include "trace/errors.h"
#include "transport/rendezvous.h"

namespace dprof::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using transport::Sender;

class Delivery : public LoopbackFixture {
 protected:
  void send_chunks(Sender& sender, int chunks, int events_each = 100) {
    for (int chunk = 0; chunk < chunks; ++chunk) {
      sender.send(source_.events(events_each));
    }
  }
  bool has_spooled() const { return !list_segments(local_.path()).empty(); }
};

TEST_F(Delivery, TheLastChunksArriveThoughTheSenderFinishesAtOnce) {
  listen().start();
  Sender sender(wrapper());
  send_chunks(sender, 10, 20'000);
  const auto delivery = sender.finish(kAmplePatience);
  EXPECT_EQ(delivery.stored_events, 200'000U);
  EXPECT_EQ(delivery.problem, "");
  EXPECT_EQ(stored_run().event_count(), 200'000U);
  EXPECT_TRUE(sender.wait_for_job(kAmplePatience));
}

TEST_F(Delivery, ALateAggregatorGetsTheSpoolWhichIsThenRemoved) {
  listen();
  Sender sender(wrapper());
  send_chunks(sender, 5);
  ASSERT_TRUE(eventually([&] { return has_spooled(); }));
  server_->start();
  send_chunks(sender, 5);
  EXPECT_EQ(sender.finish(kAmplePatience).stored_events, 1000U);
  EXPECT_EQ(stored_run().event_count(), 1000U);
  EXPECT_TRUE(fs::is_empty(local_.path()));
}

TEST_F(Delivery, WithNoReaderTheChunksStayOnDiskAndMergeOnce) {
  listen();
  Sender sender(wrapper());
  send_chunks(sender, 10);
  const auto delivery = sender.finish(100 * kMillisecond);
  EXPECT_EQ(delivery.spooled_events, 1000U);
  EXPECT_THAT(delivery.problem, HasSubstr("dprof merge"));
  EXPECT_EQ(aggregator::merge_runs(run_path(), {delivery.spool}).added_events, 1000U);
  EXPECT_EQ(aggregator::merge_runs(run_path(), {local_.path()}).added_events, 0U);
  EXPECT_EQ(stored_run().event_count(), 1000U);

  write_manifest(runs_.path() / "other", {.job_id = "another"});
  EXPECT_THROW(aggregator::merge_runs(runs_.path() / "other", {delivery.spool}), InputError);
}

TEST_F(Delivery, WhatFitsNeitherMemoryNorTheSpoolIsCountedByBothEnds) {
  listen();
  auto options = wrapper();
  options.memory_limit_bytes = 20'000;
  options.spool_limit_bytes = 20'000;
  Sender sender(options);
  send_chunks(sender, 200);
  sender.send(source_.ending());
  ASSERT_TRUE(eventually([&] { return has_spooled(); }));
  server_->start();
  const auto delivery = sender.finish(kAmplePatience);

  EXPECT_GT(delivery.lost_events, 0U);
  EXPECT_EQ(delivery.stored_events + delivery.lost_events, 20'000U);
  EXPECT_THAT(delivery.problem, HasSubstr("events were lost"));
  const dprof::Run run = stored_run();
  EXPECT_EQ(run.event_count(), delivery.stored_events);
  EXPECT_EQ(run.quality.at("lost_events"), static_cast<std::int64_t>(delivery.lost_events));
  Batch last;
  ASSERT_TRUE(run.processes.front().blocks.back()->read(last, TableSet::all()));
  EXPECT_EQ(last.strings[last.ranges.at(0).name], "work");
}

TEST_F(Delivery, ARestartedAggregatorCarriesOnWithTheSameRun) {
  listen().start();
  Sender sender(wrapper());
  send_chunks(sender, 5);
  ASSERT_TRUE(eventually([&] { return sender.run_directory().has_value(); }));
  send_chunks(sender, 5);
  listen();
  send_chunks(sender, 5);
  server_->start();
  EXPECT_EQ(sender.finish(kAmplePatience).stored_events, 1500U);
  EXPECT_EQ(stored_run().event_count(), 1500U);
  EXPECT_FALSE(fs::exists(runs_.path() / "train-2.dprof"));
}

TEST_F(Delivery, ATruncatedChunkIsCountedAndTheRestGoOn) {
  listen().start();
  {
    Sender sender(wrapper());
    sender.send(source_.events(100).substr(0, kChunkHeaderBytes + 10));
    send_chunks(sender, 2);
    sender.finish(kAmplePatience);
  }
  server_.reset();
  const dprof::Run run = stored_run();
  EXPECT_EQ(run.event_count(), 200U);
  EXPECT_EQ(run.quality.at("lost_events"), 100);
  EXPECT_EQ(run.quality.at("rejected_messages"), 1);
}

TEST_F(Delivery, AForkedChildThatExitsLeavesNoGap) {
  listen().start();
  Sender sender(wrapper());
  send_chunks(sender, 5);
  ASSERT_TRUE(eventually([&] { return sender.run_directory().has_value(); }));
  const pid_t child = fork();
  if (child == 0) {
    _exit(0);
  }
  ASSERT_EQ(waitpid(child, nullptr, 0), child);
  send_chunks(sender, 5);
  EXPECT_EQ(sender.finish(kAmplePatience).stored_events, 1000U);
}

TEST_F(Delivery, TwoLaunchesWithOneIdGetTwoRuns) {
  listen().start();
  Sender first(wrapper(0, 2));
  ASSERT_TRUE(eventually([&] { return first.run_directory().has_value(); }));
  Sender second(wrapper(0, 2));
  EXPECT_EQ(second.finish(kAmplePatience).run_directory.filename(), "train-2.dprof");
}

TEST_F(Delivery, AStaleRendezvousFileMisleadsNobody) {
  listen().start();
  auto options = wrapper();
  options.aggregators.clear();
  // The stale file is the newer one, and its port now belongs to another aggregator.
  ServerThread embedded({.listen = {"127.0.0.1", 0}, .key = transport::Key::random()});
  write_manifest(local_.path() / "fresh", {.job_id = options.job.id});
  embedded.server.add_job(options.job, local_.path() / "fresh", local_.path());
  const transport::RendezvousFile stale(
      local_.path(), options.job.id, {local_.path() / "old", {address_}, transport::Key::random()});
  embedded.start();

  Sender sender(options);
  send_chunks(sender, 1);
  const auto delivery = sender.finish(kAmplePatience);
  EXPECT_EQ(delivery.run_directory.filename(), "fresh");
  EXPECT_EQ(delivery.stored_events, 100U);
  EXPECT_TRUE(fs::is_empty(runs_.path()));
}

}  // namespace
}  // namespace dprof::test
