// The JSON that the page opens with. Its size is bounded whatever the run's, and `page/types.js`
// describes it.
#pragma once

#include <string>

#include "report/web/activity.h"

namespace dprof::report {

/// `analysis` is the same afterwards.
std::string overview_json(const Run& run, analysis::Analysis& analysis, const Timeline& timeline,
                          const ActivityIndex& activity, const analysis::Options& options);

}  // namespace dprof::report
