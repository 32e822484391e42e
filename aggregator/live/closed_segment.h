// A summary of a finished segment file, from which the size limit decides whether to evict it.
#pragma once

#include <filesystem>
#include <map>

#include "trace/types.h"

namespace dprof::aggregator {

struct ClosedSegment {
  enum class Content : std::uint8_t {
    kIdle,    ///< Only what is written whether or not the job moves: heartbeats, counters, samples.
    kRanges,  ///< Ranges too, as a rank that polls or logs can make while it is stuck.
    kWork,    ///< Calls or GPU work.
  };

  /// One that is gone holds nothing.
  static ClosedSegment read(const std::filesystem::path& path);

  std::filesystem::path path;
  std::int64_t bytes = 0;
  std::int64_t events = 0;
  std::map<ProcessId, LocalTime> latest{};  ///< The end of each process's last event.
  Content content = Content::kIdle;
};

}  // namespace dprof::aggregator
