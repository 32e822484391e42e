// One frame of `dprof top`.
#pragma once

#include <string>

#include "aggregator/live/status.h"
#include "report/text/style.h"

namespace dprof::launch {

/// At most `lines` lines. If the ranks do not all fit, it shows the blamed ones and those that wait
/// least, since the others are waiting for them.
std::string render_top(const aggregator::JobStatus& status, const report::Style& style,
                       std::size_t lines);

}  // namespace dprof::launch
