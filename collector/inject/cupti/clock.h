// The clock that dprof gives CUPTI: the ring's clock plus a large constant. No size, address or id
// is that large, so the timestamps in any kind of record can be recognised by their value alone.
#pragma once

#include <cstdint>

#include "collector/ring/layout.h"

namespace dprof::inject::cupti {

/// About 30 years, which is still far short of a GPU's own count from 1970.
constexpr std::uint64_t kClockOffsetNs = std::uint64_t{0x0d70} << 48;

inline std::uint64_t clock_ns() {
  return static_cast<std::uint64_t>(ring::now_ns()) + kClockOffsetNs;
}

/// A record's time on the ring's clock. CUPTI writes 0 for a time that it lacks, and that stays 0.
constexpr std::uint64_t on_ring_clock(std::uint64_t time) {
  return time != 0 ? time - kClockOffsetNs : 0;
}

}  // namespace dprof::inject::cupti
