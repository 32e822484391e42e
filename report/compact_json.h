// How the report and the viewer write JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace dprof::report {

/// Without spaces. A traced program's names need not be UTF-8, so bad bytes become U+FFFD.
inline std::string compact_json(const nlohmann::ordered_json& json) {
  return json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace dprof::report
