// The `changes` and the `history` of the JSON report.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "analysis/model/result.h"

namespace dprof::report {

nlohmann::ordered_json change_json(const analysis::PaceChange& change);
nlohmann::ordered_json history_json(const analysis::HistoryUse& use);

}  // namespace dprof::report
