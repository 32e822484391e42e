#include "transport/this_host.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <ctime>
#include <fstream>

namespace dprof::transport {

Nanos time_namespace_offset() {
  std::ifstream offsets("/proc/self/timens_offsets");
  std::string clock;
  Nanos seconds = 0;
  Nanos nanoseconds = 0;
  while (offsets >> clock >> seconds >> nanoseconds) {
    if (clock == "monotonic") {
      return seconds * kSecond + nanoseconds;
    }
  }
  return 0;
}

LocalTime local_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  return {now.tv_sec * kSecond + now.tv_nsec};
}

std::string clock_name() {
  std::string boot;
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> boot)) {
    boot = host_name();
  }
  return fmt::format("{}{:+}", boot, time_namespace_offset());
}

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

}  // namespace dprof::transport
