#include "aggregator/live/closed_segment.h"

#include <algorithm>

#include "trace/run_directory.h"

namespace dprof::aggregator {
namespace {

ClosedSegment::Content content_of(std::string_view chunk) {
  Batch rows;
  decode_chunk(chunk, rows,
               {Table::kKernels, Table::kMemoryOps, Table::kCudaCalls, Table::kSyncs,
                Table::kRanges, Table::kOperations, Table::kMpiCalls, Table::kCompletions});
  return rows.event_count() > rows.ranges.size() ? ClosedSegment::Content::kWork
         : rows.ranges.empty()                   ? ClosedSegment::Content::kIdle
                                                 : ClosedSegment::Content::kRanges;
}

}  // namespace

ClosedSegment ClosedSegment::read(const std::filesystem::path& path) {
  ClosedSegment segment{path};
  if (!std::filesystem::exists(path)) {
    return segment;
  }
  for_each_chunk(path, [&](const ChunkHeader& header, std::string_view chunk) {
    segment.events += header.events;
    LocalTime& latest = segment.latest.try_emplace(header.process, header.last).first->second;
    latest = std::max(latest, header.last);
    if (segment.content != Content::kWork) {
      segment.content = std::max(segment.content, content_of(chunk));
    }
  });
  segment.bytes = static_cast<std::int64_t>(std::filesystem::file_size(path));
  return segment;
}

}  // namespace dprof::aggregator
