// The wrapper's messages, which share standard error with the command and with other ranks.
#pragma once

#include <unistd.h>

#include <string>
#include <string_view>

#include "trace/units.h"

namespace dprof::launch {

/// One write, so that the lines of several ranks do not mingle.
inline void say(std::string_view message) {
  const std::string line = "dprof-wrap: " + printable(message) + "\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace dprof::launch
