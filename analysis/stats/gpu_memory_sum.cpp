// What each rank's allocator held, by phase.
#include <algorithm>
#include <map>
#include <string>
#include <tuple>

#include "analysis/stats/reports.h"
#include "trace/origin.h"

namespace dprof::analysis::stats {
namespace {

struct PhaseMemory {
  std::int64_t peak_bytes = 0;
  std::int64_t reserved_bytes = 0;
  std::int64_t errors = 0;
  std::int64_t placed_bytes = 0;  ///< The highest peak whose origin was recorded.
  std::string origin;

  void merge(const PhaseMemory& other) {
    peak_bytes = std::max(peak_bytes, other.peak_bytes);
    reserved_bytes = std::max(reserved_bytes, other.reserved_bytes);
    errors += other.errors;
    if (other.placed_bytes > placed_bytes) {
      placed_bytes = other.placed_bytes;
      origin = other.origin;
    }
  }
};

}  // namespace

StatsTable gpu_memory_sum(const Selection& selection) {
  using Key = std::tuple<Rank, DeviceIndex, std::string>;
  const auto add = [&](const Process& process, std::map<Key, PhaseMemory>& phases) {
    scan_events(process, {Table::kMemoryReadings}, [&](const Batch& batch) {
      for (const MemoryReading& reading : batch.memory_readings) {
        if (process.rank && selection.includes(process, reading.time)) {
          const bool is_error = reading.requested_bytes != kUnknown;
          const bool is_placed = !is_error && reading.origin != StringId{};
          phases[{*process.rank, reading.device, batch.strings[reading.phase]}].merge(
              {reading.peak_bytes, reading.reserved_bytes, is_error ? 1 : 0,
               is_placed ? reading.peak_bytes : 0, batch.strings[reading.origin]});
        }
      }
    });
  };
  StatsTable table{.columns = {"Rank", "Device", "Phase", "Peak Allocated (MB)",
                               "Peak Reserved (MB)", "Out of Memory", "Module", "Operator"}};
  for (const auto& [key, phase] : selection.gather<Key, PhaseMemory>(add)) {
    const auto& [rank, device, name] = key;
    const Origin origin = Origin::read(phase.origin);
    table.rows.push_back({cell(rank.value), cell(device), name, megabytes(phase.peak_bytes),
                          megabytes(phase.reserved_bytes), phase.errors, std::string(origin.module),
                          std::string(origin.operator_name)});
  }
  return table;
}

}  // namespace dprof::analysis::stats
