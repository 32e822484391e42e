// The parts of the JSON report that say how a job is divided among its ranks, and how it serves.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "analysis/model/parallelism.h"
#include "analysis/model/serving.h"

namespace dprof::report {

nlohmann::ordered_json group_json(const analysis::GroupSummary& group);
nlohmann::ordered_json layout_json(const analysis::Parallelism& parallelism);
nlohmann::ordered_json coordinates_json(const analysis::Parallelism& parallelism, Rank rank);
nlohmann::ordered_json pair_bytes_json(const analysis::PairBytes& pair);
nlohmann::ordered_json serving_json(const analysis::ServingSteps& steps);

}  // namespace dprof::report
