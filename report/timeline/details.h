// What there is to say about a slice beyond its name and time. It is worked out only for the
// slices that are shown.
#pragma once

#include "report/timeline/tracks.h"

namespace dprof::report {

struct SliceDetail {
  std::string_view key;  ///< Ends in its unit: `_ns`, `bytes`, `_gbps` (GB/s).
  std::variant<std::int64_t, double, std::string> value;
};

/// Leaves out what was not recorded.
std::vector<SliceDetail> details_of(const Slice& slice, const Overlay& overlay);
/// One of the operations that a slice holds. The slice's own details describe the first.
std::vector<SliceDetail> details_of(const MemberRecord& member, const Slice& slice,
                                    const Overlay& overlay);

}  // namespace dprof::report
