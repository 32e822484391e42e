#include "report/json_layout.h"

#include <nlohmann/json.hpp>

#include "trace/optional_json.h"

namespace dprof::report {

using nlohmann::ordered_json;

ordered_json group_json(const analysis::GroupSummary& group) {
  ordered_json ranks = ordered_json::array();
  for (const Rank rank : group.ranks) {
    ranks.push_back(rank.value);
  }
  return {{"communicator", group.communicator},
          {"name", group.name.empty() ? ordered_json() : ordered_json(group.name)},
          {"role", group.role ? ordered_json(name_of(*group.role)) : ordered_json()},
          {"role_is_inferred", group.role_is_inferred},
          {"ranks", std::move(ranks)}};
}

ordered_json layout_json(const analysis::Parallelism& parallelism) {
  ordered_json dimensions = ordered_json::array();
  for (const analysis::Dimension& dimension : parallelism.layout) {
    dimensions.push_back({{"role", name_of(dimension.role)},
                          {"size", dimension.size},
                          {"is_inferred", dimension.is_inferred},
                          {"is_nested", dimension.is_nested}});
  }
  return {{"dimensions", std::move(dimensions)}, {"microbatches", parallelism.microbatches}};
}

ordered_json coordinates_json(const analysis::Parallelism& parallelism, Rank rank) {
  ordered_json coordinates = ordered_json::object();
  for (const analysis::Dimension& dimension : parallelism.layout) {
    if (const auto own = dimension.coordinates.find(rank); own != dimension.coordinates.end()) {
      coordinates[std::string(name_of(dimension.role))] = own->second;
    }
  }
  return coordinates;
}

ordered_json pair_bytes_json(const analysis::PairBytes& pair) {
  return {{"communicator", pair.communicator},
          {"sender", pair.sender.value},
          {"receiver", pair.receiver.value},
          {"bytes", pair.bytes}};
}

ordered_json serving_json(const analysis::ServingSteps& steps) {
  return {{"kind", steps.are_prefill ? "prefill" : "decode"},
          {"is_inferred", steps.is_inferred},
          {"steps", steps.iterations.size()},
          {"p50_ns", steps.p50_ns},
          {"p99_ns", steps.p99_ns},
          {"slow_steps", steps.slow_steps},
          {"slow_traits", steps.slow_traits}};
}

}  // namespace dprof::report
