// From GPU work to the call that launched it, and back, however far apart they are.
#pragma once

#include "report/timeline/timeline.h"

namespace dprof::report {

/// Tells a slice from all others. Unlike a Slice, it can be kept.
struct SlicePlace {
  std::size_t group = 0;  ///< Index into Timeline::groups.
  std::string track;
  std::string name;
  AlignedInterval interval;
};

/// For GPU work its launch, and for a launch its GPU work, in order of start. Empty if that was
/// not recorded.
std::vector<SlicePlace> linked_by_launch(const Timeline& timeline, std::size_t group,
                                         std::string_view track, AlignedInterval interval);

}  // namespace dprof::report
