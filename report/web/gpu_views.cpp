#include "report/web/gpu_views.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/fabric/kernel_counters.h"
#include "report/web/kernel_names.h"
#include "trace/names.h"
#include "trace/optional_json.h"
#include "trace/origin.h"

namespace dprof::report {
namespace {

constexpr std::size_t kMostCourses = 16;
constexpr std::size_t kLongestShortName = 200;

std::optional<double> to_a_tenth(std::optional<double> pct) {
  return pct ? std::optional(std::round(*pct * 10) / 10) : std::nullopt;
}

}  // namespace

nlohmann::ordered_json memory_courses_json(const analysis::GpuMemory& memory) {
  std::vector<const analysis::DeviceMemory*> devices;
  for (const analysis::DeviceMemory& device : memory.devices) {
    if (device.course.size() > 1) {
      devices.push_back(&device);
    }
  }
  std::ranges::stable_sort(devices, std::greater(), [](const analysis::DeviceMemory* device) {
    return std::pair(device->growth ? device->growth->bytes_per_step : 0, device->peak_bytes);
  });
  devices.resize(std::min(devices.size(), kMostCourses));
  auto courses = nlohmann::ordered_json::array();
  for (const analysis::DeviceMemory* device : devices) {
    auto bins = nlohmann::ordered_json::array();
    for (const analysis::MemoryBin& bin : device->course) {
      bins.push_back({bin.first_iteration, bin.floor_bytes, bin.peak_bytes, bin.reserved_bytes});
    }
    courses.push_back({{"rank", device->rank.value},
                       {"device", device->device},
                       {"capacity_bytes", device->capacity_bytes},
                       {"bins", bins}});
  }
  return courses;
}

nlohmann::ordered_json kernel_counters_json(const analysis::stats::Selection& selection,
                                            std::size_t most_rows, std::size_t& left_out) {
  using Key = std::array<std::string, 3>;
  const auto by_kernel =
      selection.gather<Key, analysis::KernelCounters>([&](const Process& process, auto& own) {
        const auto is_chosen = [&](LocalTime time) { return selection.includes(process, time); };
        for (const auto& [key, counters] : analysis::fold_gpu_samples(
                 selection.run(), process, LocalInterval::everything(), is_chosen)) {
          const Origin origin = Origin::read(key.second);
          own[{key.first, std::string(origin.operator_name), std::string(origin.shapes)}].merge(
              counters);
        }
      });
  std::vector<std::pair<Key, analysis::KernelCounters>> kernels(by_kernel.begin(), by_kernel.end());
  std::ranges::stable_sort(kernels, std::greater(),
                           [](const auto& kernel) { return kernel.second.best().samples(); });
  left_out = kernels.size() - std::min(kernels.size(), most_rows);
  kernels.resize(kernels.size() - left_out);
  auto rows = nlohmann::ordered_json::array();
  for (const auto& [key, counters] : kernels) {
    const analysis::CounterSums& sums = counters.best();
    rows.push_back({{"name", short_kernel_name(key[0]).substr(0, kLongestShortName)},
                    {"id", kernel_id_text(string_id(key[0]))},
                    {"operator", key[1]},
                    {"shapes", key[2]},
                    {"samples", sums.samples()},
                    {"sm_active_pct", to_a_tenth(sums.sm_active_pct())},
                    {"occupancy_pct", to_a_tenth(sums.occupancy_pct())},
                    {"tensor_active_pct", to_a_tenth(sums.tensor_active_pct())},
                    {"dram_throughput_pct", to_a_tenth(sums.dram_throughput_pct())},
                    {"l1_hit_pct", to_a_tenth(sums.l1_hit_pct())},
                    {"l2_hit_pct", to_a_tenth(sums.l2_hit_pct())},
                    {"bank_conflict_pct", to_a_tenth(sums.bank_conflict_pct())},
                    {"mixed", counters.is_mixed() ? "yes" : "no"}});
  }
  return rows;
}

}  // namespace dprof::report
