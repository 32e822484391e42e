// What flows back from the aggregator: capture commands, notices, status, and who is connected.
#include <gmock/gmock.h>

#include <utility>

#include "tests/aggregator/loopback_fixture.h"
#include "trace/errors.h"
#include "transport/client.h"
#include "transport/prober.h"
#include "transport/socket.h"

namespace dprof::test {
namespace {

using aggregator::JobActions;
using aggregator::JobState;
using testing::ElementsAre;
using transport::CaptureCommand;
using transport::Sender;

/// Says how many processes are connected: as its status, and in a notice once there are any.
class CountingObserver : public aggregator::JobObserver {
 public:
  std::size_t segment_bytes() const override { return 1 << 20; }
  JobActions update(const JobState& state) override {
    JobActions actions{.status = std::to_string(state.connected.size())};
    if (!state.connected.empty() && !std::exchange(has_spoken_, true)) {
      actions.notices.emplace_back("seen \x1b[2J");
    }
    return actions;
  }

 private:
  bool has_spoken_ = false;
};

class Control : public LoopbackFixture {
 protected:
  void SetUp() override {
    listen({.observe = [](auto&&...) { return std::make_unique<CountingObserver>(); }}).start();
  }

  static transport::Orders next_orders(Sender& sender) {
    transport::wait_for_any(std::array{transport::Pollable{nullptr, sender.orders_descriptor()}},
                            kAmplePatience);
    return sender.take_orders();
  }
  static void await_welcome(const Sender& sender) {
    ASSERT_TRUE(eventually([&] { return sender.aggregator_offset_ns().has_value(); }));
  }
  std::string status() const { return transport::request_status({run_path()}).status; }
};

TEST_F(Control, AStopReachesRanksThatJoinLateButAWindowOfDetailDoesNot) {
  Sender early(wrapper(0, 2));
  await_welcome(early);
  EXPECT_EQ(transport::request_capture({run_path()}, CaptureCommand::kStop).wrappers, 1);
  EXPECT_THAT(next_orders(early).captures, ElementsAre(CaptureCommand::kStop));
  early.request_detail();
  EXPECT_THAT(next_orders(early).captures, ElementsAre(CaptureCommand::kDetail));
  Sender late(wrapper(1, 2));
  EXPECT_THAT(next_orders(late).captures, ElementsAre(CaptureCommand::kStop));
}

TEST_F(Control, AnObserverSuppliesTheStatusAndPrintableNotices) {
  Sender sender(wrapper());
  sender.send(source_.events(1));
  EXPECT_THAT(next_orders(sender).notices,
              ElementsAre(testing::AllOf(testing::StartsWith("seen "),
                                         testing::Not(testing::HasSubstr("\x1b")))));
  EXPECT_TRUE(eventually([&] { return !status().empty() && status() != "0"; }));
}

TEST_F(Control, AJobEndsOnlyWithItsLastWrapper) {
  Sender first(wrapper(0, 2));
  first.finish(kAmplePatience);
  EXPECT_FALSE(first.wait_for_job(100 * kMillisecond));
  Sender(wrapper(1, 2)).finish(kAmplePatience);
  EXPECT_TRUE(first.wait_for_job(kAmplePatience));
  EXPECT_THROW(status(), InputError);
}

TEST_F(Control, AWrapperWhoseConnectionOutlivesItIsNoticedByItsSilence) {
  const transport::Network network;
  transport::Connection connection(network, address_, key_);
  connection.send(transport::Hello{.job = wrapper().job});
  connection.send_chunk(0, std::make_shared<const std::string>(source_.events(1)));
  ASSERT_TRUE(eventually([&] { return !list_segments(run_path()).empty() && status() == "1"; }));
  EXPECT_TRUE(eventually([&] { return status() == "0"; }));
}

TEST_F(Control, ProbesOfOnesOwnClockAllowAnOffsetOfZero) {
  transport::Prober prober(address_, key_);
  Batch batch;
  ASSERT_TRUE(eventually([&] {
    prober.take(batch, true);
    return !batch.probes.empty();
  }));
  for (const ClockProbe& probe : batch.probes) {
    EXPECT_EQ(batch.strings[probe.peer_clock], transport::clock_name());
    EXPECT_LE(probe.start.ns, probe.peer_received_ns);
    EXPECT_LE(probe.peer_replied_ns, probe.end.ns);
  }
}

}  // namespace
}  // namespace dprof::test
