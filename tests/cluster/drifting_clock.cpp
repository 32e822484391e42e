// Preloaded, makes CLOCK_MONOTONIC_RAW drift, which a time namespace cannot.
//
// CLOCK_DRIFT="AT_NS PPM_BEFORE PPM_AFTER": the clock is right when it reads AT_NS, and runs fast
// by one rate before that and by the other after.
#include <dlfcn.h>

#include <cmath>
#include <cstdlib>
#include <ctime>

namespace {

struct Drift {
  long long at_ns = 0;
  double ppm_before = 0;
  double ppm_after = 0;
};

Drift read_drift() {
  char* text = std::getenv("CLOCK_DRIFT");
  if (text == nullptr) {
    return {};
  }
  return {std::strtoll(text, &text, 10), std::strtod(text, &text), std::strtod(text, &text)};
}

}  // namespace

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto real =
      reinterpret_cast<int (*)(clockid_t, timespec*)>(dlsym(RTLD_NEXT, "clock_gettime"));
  static const Drift drift = read_drift();
  const int result = real(clock, time);
  if (result == 0 && clock == CLOCK_MONOTONIC_RAW) {
    constexpr long long kNanosPerSecond = 1'000'000'000;
    long long ns = time->tv_sec * kNanosPerSecond + time->tv_nsec;
    const auto since = static_cast<double>(ns - drift.at_ns);
    ns += std::llround(since * (since < 0 ? drift.ppm_before : drift.ppm_after) * 1e-6);
    *time = {ns / kNanosPerSecond, ns % kNanosPerSecond};
  }
  return result;
}
