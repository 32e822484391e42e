// The overview's pictures of how a job is divided: a pipeline's schedule and the all-to-all's
// matrix. `page/types.js` describes the JSON.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "report/web/activity.h"

namespace dprof::report {

/// One pipeline's stages in a steady step of median length. Null without a pipeline or such a step.
nlohmann::ordered_json schedule_json(const analysis::Result& result, const Overlay& overlay,
                                     const ActivityIndex& activity);

/// A matrix for each group, from the one that moved most. `left_out` counts those that did not fit.
nlohmann::ordered_json all_to_all_json(const analysis::Parallelism& parallelism,
                                       std::size_t& left_out);

}  // namespace dprof::report
