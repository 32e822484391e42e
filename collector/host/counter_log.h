// Turns a source's raw readings into rows: takes out wrap-arounds and resets, adds up the inputs of
// a metric, and leaves out readings that say nothing new.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "trace/batch.h"

namespace dprof::collector {

/// What a hardware counter does when it is full.
enum class Overflow : std::uint8_t {
  kNever,       ///< It has 64 bits, so a lower reading is a reset.
  kWraps,       ///< It wraps, if it has only `bits`. A fall from far below the top is a reset.
  kWrapsOften,  ///< Every fall is a wrap.
  kSticks,      ///< It stays at its maximum, if it has only `bits`.
};

struct CounterShape {
  Overflow overflow = Overflow::kNever;
  unsigned bits = 32;
  std::int64_t scale = 1;  ///< Units of the metric in one count.
};

struct PortDescription {
  std::string name;
  PortKind kind = PortKind::kEthernet;
  std::string measured_at;
  std::string gpu_uuid;
  std::string remote;
  std::int64_t line_bytes_per_s = kUnknown;

  friend bool operator==(const PortDescription&, const PortDescription&) = default;
};

/// One port's metrics. Names of metrics must be the constants of `trace/metrics.h`.
class PortLog {
 public:
  explicit PortLog(Batch& rows) : rows_(rows) {}

  /// Adds to `metric` what a hardware counter has gained. `input` tells a port's counters apart.
  /// A null reading is one that failed; the next good one makes up for it. Returns the gain.
  std::int64_t count(std::string_view metric, unsigned input, std::optional<std::uint64_t> reading,
                     CounterShape shape = {});
  void add(std::string_view metric, std::int64_t amount);
  void gauge(std::string_view metric, std::optional<std::int64_t> value);

 private:
  friend class CounterLog;

  struct Input {
    std::uint64_t last = 0;
    bool failing = false;
  };
  struct Series {
    StringId metric;
    std::int64_t value = 0;
    bool was_read = false;  ///< Since the last commit.
    std::optional<CounterSample> previous;
    bool previous_written = false;
    bool moving = false;  ///< The previous reading differed from the one before it.
    LocalTime written_at;
  };

  Series& touch(std::string_view metric);
  std::uint64_t gain(std::uint64_t last, std::uint64_t reading, CounterShape shape);
  void commit(LocalTime now, bool last);

  Batch& rows_;
  PortDescription description_;
  StringId name_;
  std::map<unsigned, Input> inputs_;
  std::map<std::string_view, Series> series_;
};

class CounterLog {
 public:
  CounterLog() = default;
  CounterLog(const CounterLog&) = delete;
  CounterLog& operator=(const CounterLog&) = delete;

  /// Writes a Port row if the port is new or has changed. The reference stays valid.
  PortLog& port(const PortDescription& description);
  /// Writes the readings since the last call as taken at `now`; all of them, if they are the last.
  void commit(LocalTime now, bool last = false);
  Batch& rows() { return rows_; }

 private:
  Batch rows_;
  std::map<std::string, PortLog> ports_;
};

}  // namespace dprof::collector
