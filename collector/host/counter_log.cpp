#include "collector/host/counter_log.h"

#include <fmt/format.h>

#include <utility>

namespace dprof::collector {
namespace {

// A steady value is repeated this often, so that it outlives the eviction of old segments.
constexpr Nanos kRepeatSteadyValue = 10 * kSecond;

}  // namespace

PortLog::Series& PortLog::touch(std::string_view metric) {
  auto [place, is_new] = series_.try_emplace(metric);
  if (is_new) {
    place->second.metric = rows_.strings.intern(metric);
  }
  place->second.was_read = true;
  return place->second;
}

std::uint64_t PortLog::gain(std::uint64_t last, std::uint64_t reading, CounterShape shape) {
  if (reading >= last) {
    return reading - last;
  }
  const std::uint64_t range = std::uint64_t{1} << shape.bits;
  const bool near_top = last >= range - range / 4;
  const bool wraps =
      shape.overflow == Overflow::kWrapsOften || (shape.overflow == Overflow::kWraps && near_top);
  if (wraps && last < range) {
    return range - last + reading;
  }
  rows_.add_quality("counter_resets", 1);
  return reading;
}

std::int64_t PortLog::count(std::string_view metric, unsigned input,
                            std::optional<std::uint64_t> reading, CounterShape shape) {
  const auto known = inputs_.find(input);
  if (!reading) {
    if (known != inputs_.end() && !std::exchange(known->second.failing, true)) {
      rows_.add_quality("counter_reads_failed", 1);
    }
    return 0;
  }
  const bool stuck =
      shape.overflow == Overflow::kSticks && *reading == (std::uint64_t{1} << shape.bits) - 1;
  if (known == inputs_.end()) {
    inputs_[input].last = *reading;
    if (!stuck) {
      touch(metric);
    }
    return 0;
  }
  const std::uint64_t last = std::exchange(known->second, Input{.last = *reading}).last;
  if (stuck && last == *reading) {
    return 0;
  }
  if (stuck) {
    rows_.add_quality("counters_saturated", 1,
                      fmt::format("A counter of {} on {} reached its maximum and stopped.", metric,
                                  description_.name));
  }
  const std::int64_t amount = static_cast<std::int64_t>(gain(last, *reading, shape)) * shape.scale;
  add(metric, amount);
  return amount;
}

void PortLog::add(std::string_view metric, std::int64_t amount) {
  touch(metric).value += amount;
}

void PortLog::gauge(std::string_view metric, std::optional<std::int64_t> value) {
  if (value) {
    touch(metric).value = *value;
  }
}

void PortLog::commit(LocalTime now, bool last) {
  for (auto& [metric, series] : series_) {
    if (!std::exchange(series.was_read, false)) {
      if (last && series.previous && !std::exchange(series.previous_written, true)) {
        rows_.counters.push_back(*series.previous);
      }
      continue;
    }
    const CounterSample sample{now, name_, series.metric, series.value};
    const bool changed = series.previous && series.previous->value != sample.value;
    if (changed && !series.previous_written) {
      rows_.counters.push_back(*series.previous);
    }
    series.previous_written = !series.previous || changed || series.moving || last ||
                              now - series.written_at >= kRepeatSteadyValue;
    if (series.previous_written) {
      rows_.counters.push_back(sample);
      series.written_at = now;
    }
    series.moving = changed;
    series.previous = sample;
  }
}

PortLog& CounterLog::port(const PortDescription& description) {
  PortLog& log = ports_.try_emplace(description.name, rows_).first->second;
  if (log.description_ != description) {
    log.description_ = description;
    log.name_ = rows_.strings.intern(description.name);
    rows_.ports.push_back({.name = log.name_,
                           .gpu_uuid = rows_.strings.intern(description.gpu_uuid),
                           .remote = rows_.strings.intern(description.remote),
                           .measured_at = rows_.strings.intern(description.measured_at),
                           .line_bytes_per_s = description.line_bytes_per_s,
                           .kind = description.kind});
  }
  return log;
}

void CounterLog::commit(LocalTime now, bool last) {
  for (auto& [name, log] : ports_) {
    log.commit(now, last);
  }
}

}  // namespace dprof::collector
