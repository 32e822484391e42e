// Finds the chunks in a segment file, skipping whatever is damaged.
#pragma once

#include <functional>

#include "trace/chunk.h"
#include "trace/storage/file.h"

namespace dprof::storage {

constexpr std::string_view kSegmentExtension = ".seg";

/// A chunk's header, its offset, and its bytes if they were read.
using ChunkVisitor = std::function<void(const ChunkHeader&, std::uint64_t, std::string_view)>;

struct ScanPosition {
  std::uint64_t offset = 0;         ///< Just past the last sound chunk: where to go on from.
  std::uint64_t skipped_bytes = 0;  ///< Before `offset`, in no sound chunk.
  std::uint64_t tail_bytes = 0;     ///< After it: damaged, cut off, or still being written.
};

/// Visits the chunks from `position` on, and advances it. Without `read_events`, only the header of
/// an event chunk is read and checked.
void scan_segment(const File& file, ScanPosition& position, bool read_events,
                  const ChunkVisitor& visit);

}  // namespace dprof::storage
