// Reads the modules and operators among Kineto's events, with their inputs' shapes.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "trace/import/kineto/event.h"
#include "trace/origin_tracker.h"

namespace dprof::import::kineto {

class ScopeReader {
 public:
  /// `name` is the event's, decoded. Null for a Python frame that is no module's.
  std::optional<Scope> read(const Event& event, std::string_view name);

 private:
  const std::string& shapes_of(std::string_view args);

  std::unordered_map<std::uint64_t, std::string> shapes_;  ///< By a hash of what the file says.
};

}  // namespace dprof::import::kineto
