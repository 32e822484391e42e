// The host and clock that this process runs on, as every part of a run must name and read them.
#pragma once

#include <string>

#include "trace/types.h"

namespace dprof::transport {

/// CLOCK_MONOTONIC_RAW.
LocalTime local_now();

/// How far this process's monotonic clocks are ahead of the machine's.
Nanos time_namespace_offset();

/// For `Identity::clock`: the boot id and the time namespace's offset.
std::string clock_name();

std::string host_name();

}  // namespace dprof::transport
