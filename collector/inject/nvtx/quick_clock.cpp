#include "collector/inject/nvtx/quick_clock.h"

#include <fcntl.h>

#include <cerrno>
#include <string_view>
#include <utility>

#include "collector/ring/layout.h"

namespace dprof::inject::nvtx {
namespace {

/// Some 100 µs. A thread that records less often than this pays for real readings, and can afford
/// to.
constexpr std::uint64_t kTrustedTicks = 1 << 18;
/// The rate is measured over at least this, so that its error adds under a nanosecond.
constexpr std::uint64_t kCalibrationTicks = 64 * kTrustedTicks;
/// A reading that took longer was interrupted or missed the cache, so its moment is not known well.
constexpr std::uint64_t kSlowReadingTicks = 256;

/// A rate is used only if the one before it agrees to one part in this many.
constexpr std::uint64_t kAgreement = 4096;

enum class Counter { kUnknown, kIsTheClock, kUnusable };

/// The kernel uses the counter only if it runs evenly and agrees between cores.
Counter examine_counter() {
  const int saved_errno = errno;
  std::array<char, 16> source{};
  const long file = syscall(SYS_openat, AT_FDCWD,
                            "/sys/devices/system/clocksource/clocksource0/current_clocksource",
                            O_RDONLY | O_CLOEXEC);
  if (file >= 0) {
    syscall(SYS_read, file, source.data(), source.size() - 1);
    syscall(SYS_close, file);
  }
  errno = saved_errno;
  return std::string_view(source.data()) == "tsc\n" ? Counter::kIsTheClock : Counter::kUnusable;
}

}  // namespace

std::int64_t QuickClock::read() {
  static constinit std::atomic<Counter> counter{Counter::kUnknown};
  if (counter.load(std::memory_order_relaxed) == Counter::kUnknown) {
    counter.store(examine_counter(), std::memory_order_relaxed);
  }
  if (counter.load(std::memory_order_relaxed) == Counter::kUnusable) {
    return ring::now_ns();
  }
  const std::uint64_t before = ticks();
  const std::int64_t time = ring::now_ns();
  const std::uint64_t spent = ticks() - before;
  if (spent >= kSlowReadingTicks) {
    return time;
  }
  const Reading reading{before + spent / 2, time};
  // Measured afresh each time, since suspending the machine moves one clock and not the other.
  if (first_.ticks == 0 || reading.ticks < first_.ticks) {
    first_ = reading;
  } else if (reading.ticks - first_.ticks >= kCalibrationTicks) {
    const double rate = static_cast<double>(reading.ns - first_.ns) /
                        static_cast<double>(reading.ticks - first_.ticks);
    const std::uint64_t earlier = std::exchange(
        ns_per_tick_, static_cast<std::uint64_t>(rate * (std::uint64_t{1} << kFractionBits)));
    const std::uint64_t change = std::max(earlier, ns_per_tick_) - std::min(earlier, ns_per_tick_);
    trusted_ticks_ = change < earlier / kAgreement ? kTrustedTicks : 0;
    first_ = reading;
  }
  anchor_ = reading;
  return time;
}

}  // namespace dprof::inject::nvtx
