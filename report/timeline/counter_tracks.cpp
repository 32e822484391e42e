#include <fmt/format.h>

#include <algorithm>

#include "report/timeline/track_set.h"
#include "trace/metrics.h"
#include "trace/window_reader.h"

namespace dprof::report {
namespace {

Section section_of_port(const Process& process, StringId name) {
  const auto port = std::ranges::find(process.facts.ports, name, &Port::name);
  return port == process.facts.ports.end() ? Section::kNetwork : section_of(port->kind);
}

/// Turns one metric's readings into the steps that touch a stretch of time.
class Series {
 public:
  Series(const Process& process, const CounterSample& sample, const StringTable& strings,
         TrackSet& tracks)
      : sink_(tracks.sink()) {
    const std::string& name = strings[sample.metric];
    const metric::Metric unknown{name, "", false, name};
    const metric::Metric* known = metric::find(name);
    const metric::Metric& metric = known != nullptr ? *known : unknown;
    cumulative_ = metric.cumulative;
    is_mean_ = metric.is_mean;
    track_ = &tracks.get(fmt::format("{} · {}", strings[sample.port], metric.title),
                         section_of_port(process, sample.port), TrackShape::kCounter,
                         fmt::format("{}{}", metric.unit, cumulative_ ? "/s" : ""));
  }

  void add(AlignedTime time, std::int64_t value, AlignedInterval within) {
    if (last_time_ && time > *last_time_ && touches({*last_time_, time}, within)) {
      const double rate = static_cast<double>(value - last_value_) * kSecond /
                          static_cast<double>(time - *last_time_);
      sink_.add_value(*track_, std::max(*last_time_, within.start),
                      cumulative_ ? rate : static_cast<double>(is_mean_ ? value : last_value_));
    }
    last_time_ = time;
    last_value_ = value;
  }

  /// A counter stands still after its last reading, and a gauge keeps it. A mean says nothing of
  /// the time after it.
  void finish(AlignedInterval within) {
    if (!last_time_ || *last_time_ >= within.end) {
      return;
    }
    const AlignedTime time = std::max(*last_time_, within.start);
    if (is_mean_) {
      sink_.end_values(*track_, time);
    } else {
      sink_.add_value(*track_, time, cumulative_ ? 0 : static_cast<double>(last_value_));
    }
  }

 private:
  TrackSink& sink_;
  const Track* track_ = nullptr;
  bool cumulative_ = false;
  bool is_mean_ = false;
  std::optional<AlignedTime> last_time_;
  std::int64_t last_value_ = 0;
};

}  // namespace

Section section_of(PortKind kind) {
  if (kind == PortKind::kNvLink || kind == PortKind::kNvSwitch || kind == PortKind::kPcie) {
    return Section::kGpuLinks;
  }
  return kind == PortKind::kGpu ? Section::kGpuMetrics : Section::kNetwork;
}

std::size_t read_counter_tracks(const Timeline& timeline, const Process& process,
                                AlignedInterval within, TrackSet& tracks) {
  // Readings that repeat are left out, so the one in force may be from any time before. Those
  // further off than this are not worth reading a long run for.
  constexpr Nanos kLookAround = 600 * kSecond;
  const clocksync::ClockFit& clock = timeline.overlay().clocks()[process.clock];
  WindowReader reader(process, {Table::kCounters},
                      clock.to_local({within.start - kLookAround, within.end + kLookAround}));
  std::map<std::pair<StringId, StringId>, Series> series;
  while (const Batch* batch = reader.next()) {
    for (const CounterSample& sample : batch->counters) {
      series.try_emplace({sample.port, sample.metric}, process, sample, batch->strings, tracks)
          .first->second.add(clock.to_aligned(sample.time), sample.value, within);
    }
  }
  for (auto& [key, one] : series) {
    one.finish(within);
  }
  return reader.unreadable_events();
}

}  // namespace dprof::report
