#include "report/json_memory.h"

#include <optional>
#include <set>
#include <string>

#include "trace/optional_json.h"

namespace dprof::report {
namespace {

std::optional<std::string> if_named(const std::string& name) {
  return name.empty() ? std::nullopt : std::optional(name);
}

nlohmann::ordered_json memory_place_json(const analysis::MemoryPlace& place) {
  return {{"iteration", place.iteration},     {"phase", if_named(place.phase)},
          {"module", if_named(place.module)}, {"operator", if_named(place.operator_name)},
          {"shapes", if_named(place.shapes)}, {"is_inferred", place.is_inferred}};
}

nlohmann::ordered_json growth_json(const analysis::MemoryGrowth& growth) {
  return {{"bytes_per_step", growth.bytes_per_step}, {"steps_left", growth.steps_left},
          {"from_iteration", growth.from_iteration}, {"from_bytes", growth.from_bytes},
          {"to_iteration", growth.to_iteration},     {"to_bytes", growth.to_bytes}};
}

nlohmann::ordered_json device_memory_json(const analysis::DeviceMemory& device) {
  return {{"rank", device.rank.value},
          {"device", device.device},
          {"peak_bytes", device.peak_bytes},
          {"reserved_bytes", device.reserved_bytes},
          {"capacity_bytes", device.capacity_bytes},
          {"peak_at", memory_place_json(device.peak)},
          {"peak_by_phase", device.peak_by_phase},
          {"growth", device.growth ? growth_json(*device.growth) : nullptr}};
}

nlohmann::ordered_json memory_error_json(const analysis::MemoryError& error, AlignedTime origin) {
  return {{"rank", error.rank.value},
          {"device", error.device},
          {"outcome", name_of(error.outcome)},
          {"count", error.count},
          {"time_ns", error.time - origin},
          {"requested_bytes", error.requested_bytes},
          {"allocated_bytes", error.allocated_bytes},
          {"reserved_bytes", error.reserved_bytes},
          {"capacity_bytes", error.capacity_bytes},
          {"holders", error.holders.empty() ? std::nullopt : std::optional(error.holders)},
          {"at", memory_place_json(error.place)},
          {"file", if_named(error.file)},
          {"line", error.line},
          {"function", if_named(error.function)},
          {"stack", if_named(error.stack)}};
}

}  // namespace

nlohmann::ordered_json memory_json(const analysis::GpuMemory& memory, AlignedTime origin) {
  if (memory.devices.empty()) {
    return nullptr;
  }
  auto devices = nlohmann::ordered_json::array();
  std::set<int> uneven;
  for (const analysis::DeviceMemory& device : memory.devices) {
    devices.push_back(device_memory_json(device));
    if (device.is_uneven) {
      uneven.insert(device.rank.value);
    }
  }
  auto errors = nlohmann::ordered_json::array();
  for (const analysis::MemoryError& error : memory.errors) {
    errors.push_back(memory_error_json(error, origin));
  }
  return {{"median_peak_bytes", memory.median_peak_bytes},
          {"uneven_ranks", uneven},
          {"ranks", devices},
          {"errors", errors}};
}

nlohmann::ordered_json memory_use_json(const analysis::MemoryUse& use) {
  if (use.allocated_bytes == kUnknown) {
    return nullptr;
  }
  return {{"allocated_bytes", use.allocated_bytes},
          {"peak_bytes", use.peak_bytes},
          {"reserved_bytes", use.reserved_bytes}};
}

}  // namespace dprof::report
