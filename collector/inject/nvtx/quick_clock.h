// `ring::now_ns` at about half its cost, for NVTX, where reading the clock is most of the work.
//
// Where the kernel's own clock is the processor's time-stamp counter, CLOCK_MONOTONIC_RAW is a
// linear function of it. So for a short while after a real reading, the counter alone gives the
// time to within a few nanoseconds. Anywhere else, every reading is a real one.
#pragma once

#include <algorithm>
#include <cstdint>

namespace dprof::inject::nvtx {

/// Belongs to one thread, on which it never runs backwards.
class QuickClock {
 public:
  std::int64_t now_ns() {
    const std::uint64_t elapsed = ticks() - anchor_.ticks;
    const std::int64_t time =
        elapsed < trusted_ticks_
            ? anchor_.ns + static_cast<std::int64_t>(elapsed * ns_per_tick_ >> kFractionBits)
            : read();
    return latest_ns_ = std::max(latest_ns_, time);
  }

 private:
  static constexpr int kFractionBits = 32;

  struct Reading {
    std::uint64_t ticks = 0;
    std::int64_t ns = 0;
  };

  static std::uint64_t ticks() {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
  }

  std::int64_t read();

  Reading first_;
  Reading anchor_;
  std::uint64_t trusted_ticks_ = 0;
  std::uint64_t ns_per_tick_ = 0;
  std::int64_t latest_ns_ = 0;
};

}  // namespace dprof::inject::nvtx
