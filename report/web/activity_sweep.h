// What one row is doing at each moment, in the terms of the report's figures.
#pragma once

#include <functional>

#include "report/web/activity.h"

namespace dprof::report {

/// Calls `visit` with successive stretches from the run's start, each unlike the one before.
void sweep_activity(const Timeline& timeline, const Group& group, analysis::RowIndex row,
                    const std::function<void(Activity, Nanos length_ns)>& visit);

}  // namespace dprof::report
