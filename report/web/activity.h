// Each row's activity as one strip, at every level of detail, so that drawing a thousand ranks at
// any zoom copies a few bytes a pixel and decodes no event.
//
// A strip is a series of cells, each two varints: its length in nanoseconds and its mix. A mix of 0
// is idle, and 1 to 6 is one Activity throughout. Any other, less 7, holds each activity's share in
// fifteenths, four bits each from the lowest.
#pragma once

#include <string>

#include "report/timeline/timeline.h"

namespace dprof::report {

enum class Activity : std::uint8_t {
  kCompute,
  kOverlap,
  kTransfer,
  kWaiting,
  kCommunication,  ///< Not matched, and so not split.
  kMemory,
  kIdle,
};

void write_activity(const Timeline& timeline, const RecordFolder& folder);

/// Thread-safe.
class ActivityIndex {
 public:
  /// Throws InputError.
  explicit ActivityIndex(const RecordFolder& folder);

  /// Appends three varints (the row, its first cell's start and the cells' size in bytes) and cells
  /// that cover `from_ns` to `to_ns`. Times count from the run's start. What is shorter than
  /// `resolution_ns` may be mixed with its neighbours; 0 gives every change.
  void append_strip(analysis::RowIndex row, Nanos from_ns, Nanos to_ns, Nanos resolution_ns,
                    std::string& out) const;

 private:
  MappedFile cells_;
  MappedFile marks_;
  MappedFile levels_;
};

}  // namespace dprof::report
