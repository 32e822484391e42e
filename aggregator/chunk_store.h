// Writes one job's chunks to its run directory, and copes with a disk that fills.
#pragma once

#include <filesystem>
#include <string>

#include "trace/run_directory.h"
#include "transport/descriptor.h"

namespace dprof::aggregator {

/// It holds a little room in reserve. When the disk is full that room goes to facts alone, so the
/// run still says how its processes ended and how many of their events are missing.
class ChunkStore {
 public:
  ChunkStore(const std::filesystem::path& directory, std::size_t segment_bytes);

  /// False if the disk refused; `error` then says why.
  bool store(const ChunkHeader& header, std::string_view chunk);
  const std::string& error() const { return error_; }
  SegmentWriter& writer() { return writer_; }

 private:
  bool append(const ChunkHeader& header, std::string_view chunk);
  bool refill_reserve();

  SegmentWriter writer_;
  transport::Descriptor reserve_;  ///< A file without a name, so nothing is left after a kill.
  std::int64_t reserved_bytes_ = 0;
  std::string error_;
};

}  // namespace dprof::aggregator
