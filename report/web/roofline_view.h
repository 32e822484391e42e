// The roofline chart's part of the overview.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "analysis/model/roofline.h"

namespace dprof::report {

/// Null without a roofline. `page/overview/roofline.js` has its form.
nlohmann::ordered_json roofline_json(const std::optional<analysis::Roofline>& roofline);

}  // namespace dprof::report
