// The tracks that only dprof's own recordings have, and so no imported test file can carry.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "report/timeline/timeline.h"
#include "trace/metrics.h"

namespace dprof::report {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

LocalTime at_second(int second) {
  return {(100 + second) * kSecond};
}

/// Writes down what it is given, with times in seconds from the run's start.
class Transcript : public TrackSink {
 public:
  void add_slice(const Track& track, const Slice& slice) override {
    lines.push_back(fmt::format("{}: {} {}-{}", track.name, slice.name,
                                second_of(slice.interval.start), second_of(slice.interval.end)));
  }

  void add_value(const Track& track, AlignedTime time, double value) override {
    lines.push_back(fmt::format("{} {}: {} {} from {}", to_string(track.section), track.name, value,
                                track.unit, second_of(time)));
  }

  std::vector<std::string> lines;

 private:
  static Nanos second_of(AlignedTime time) { return (time.ns - at_second(0).ns) / kSecond; }
};

class TracksTest : public testing::Test {
 protected:
  TracksTest() {
    for (auto [batch, role] :
         {std::pair(&rank_, ProcessRole::kRank), std::pair(&helper_, ProcessRole::kHelper),
          std::pair(&host_, ProcessRole::kHost)}) {
      const StringId node = batch->strings.intern("node");
      batch->identities.push_back({.host = node,
                                   .clock = node,
                                   .program = batch->strings.intern("python"),
                                   .pid = 10 + static_cast<int>(role),
                                   .rank = 0,
                                   .role = role});
    }
    rank_.ranges.push_back({at_second(0), at_second(9), rank_.strings.intern("main"), {}, 1});
  }

  std::vector<std::string> read(GroupKind kind, int from = 0, int to = 10) {
    RunBuilder builder;
    builder.add({1}, rank_);
    builder.add({2}, helper_);
    builder.add({3}, host_);
    const dprof::Run run = builder.finish("job");
    const RecordFolder scratch;
    write_overlay(run, {}, scratch);
    const Timeline timeline(run, Overlay(scratch), {});
    Transcript transcript;
    for (const Group& group : timeline.groups()) {
      if (group.kind == kind) {
        timeline.read(group, {{at_second(from).ns}, {at_second(to).ns}}, transcript);
      }
    }
    return transcript.lines;
  }

  void add_readings(std::string_view port, PortKind kind, std::string_view metric,
                    const std::vector<std::pair<int, int>>& readings) {
    host_.ports.push_back({.name = host_.strings.intern(port), .kind = kind});
    for (const auto& [second, value] : readings) {
      host_.counters.push_back(
          {at_second(second), host_.strings.intern(port), host_.strings.intern(metric), value});
    }
  }

  Batch rank_;
  Batch helper_;
  Batch host_;
};

TEST_F(TracksTest, ACounterBecomesItsRateBetweenReadings) {
  add_readings("eth0", PortKind::kEthernet, metric::kTxBytes, {{0, 0}, {2, 600}, {3, 700}});
  EXPECT_THAT(read(GroupKind::kHost), ElementsAre("network eth0 · Sent: 300 bytes/s from 0",
                                                  "network eth0 · Sent: 100 bytes/s from 2",
                                                  "network eth0 · Sent: 0 bytes/s from 3"));
}

TEST_F(TracksTest, AStretchBetweenTwoReadingsHasTheValuesInForce) {
  add_readings("gpu0/nvlink1", PortKind::kNvLink, metric::kRxBytes, {{0, 0}, {8, 80}});
  add_readings("gpu0", PortKind::kGpu, metric::kSmClockMhz, {{0, 1400}, {8, 1900}});
  EXPECT_THAT(read(GroupKind::kHost, 3, 4),
              ElementsAre("links gpu0/nvlink1 · Received: 10 bytes/s from 3",
                          "metrics gpu0 · SM clock: 1400 MHz from 3"));
}

TEST_F(TracksTest, AMeanCoversTheTimeBeforeItsReading) {
  add_readings("gpu0", PortKind::kGpu, metric::kSmActivePct, {{0, 5}, {2, 60}, {3, 0}, {4, 30}});
  EXPECT_THAT(read(GroupKind::kHost), ElementsAre("metrics gpu0 · SMs active: 60 % from 0",
                                                  "metrics gpu0 · SMs active: 0 % from 2",
                                                  "metrics gpu0 · SMs active: 30 % from 3",
                                                  "metrics gpu0 · SMs active: 0 % from 4"));
}

TEST_F(TracksTest, ARangeThatNeverEndedShowsUpToItsLastNotice) {
  const StringId stuck = rank_.strings.intern("load_batch");
  for (int second = 4; second <= 8; ++second) {
    rank_.open_ranges.push_back({at_second(second), (second - 3) * kSecond, stuck, 1});
  }
  EXPECT_THAT(read(GroupKind::kRank), Contains("Thread 1 · unfinished: load_batch 3-8"));
  EXPECT_THAT(read(GroupKind::kRank, 5, 6), Contains(HasSubstr("unfinished: load_batch 3-")));
}

TEST_F(TracksTest, ALongRangeThatDidEndIsNotCalledUnfinished) {
  rank_.open_ranges = {{at_second(4), 4 * kSecond, rank_.strings.intern("main"), 1}};
  EXPECT_THAT(read(GroupKind::kRank), Not(Contains(HasSubstr("unfinished"))));
}

TEST_F(TracksTest, StatesSamplesAndHelpersHaveTracksOfTheirOwn) {
  rank_.ranges.push_back({at_second(1), at_second(2), rank_.strings.intern("save"), {}, 1});
  rank_.thread_states.push_back({at_second(1), at_second(2), 1, ThreadActivity::kRunning});
  rank_.stack_samples.push_back({at_second(1), 1, rank_.strings.intern("inner\nouter")});
  helper_.ranges.push_back({at_second(2), at_second(3), helper_.strings.intern("decode"), {}, 1});
  EXPECT_THAT(read(GroupKind::kRank),
              IsSupersetOf({"Thread 1 · state: running 1-2", "Thread 1 · samples: inner 1-1",
                            "Thread 1 (python 11): decode 2-3"}));
}

TEST_F(TracksTest, TimeThatWasNotCapturedIsMarked) {
  rank_.capture_changes = {{at_second(2), CaptureLevel::kOff}, {at_second(5), CaptureLevel::kFull}};
  EXPECT_THAT(read(GroupKind::kRank), Contains("Capture: not captured 2-5"));
}

}  // namespace
}  // namespace dprof::report
