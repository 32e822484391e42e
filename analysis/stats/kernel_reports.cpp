// Kernels by name.
#include <fmt/format.h>

#include "analysis/stats/gpu_summaries.h"
#include "analysis/stats/reports.h"

namespace dprof::analysis::stats {
namespace {

StatsTable kernel_times(const Selection& selection, KernelNames names) {
  std::vector<TimedRow> rows;
  for (const KernelSummary& kernel : summarise_kernels(selection, names)) {
    rows.push_back({kernel.duration_ns, {kernel.name}});
  }
  return time_table(rows, "Instances", {"Name"});
}

}  // namespace

StatsTable cuda_gpu_kern_sum(const Selection& selection) {
  return kernel_times(selection, KernelNames::kFull);
}

StatsTable cuda_gpu_kern_sum_base(const Selection& selection) {
  return kernel_times(selection, KernelNames::kShort);
}

StatsTable cuda_gpu_kern_occupancy_sum(const Selection& selection) {
  StatsTable table{.columns = {"Total Time (ns)", "Instances", "Grid", "Block", "Registers",
                               "Shared (B)", "Occupancy (%)", "Limited By", "Waves", "Name"}};
  for (const auto& [name, durations, launch, occupancy] : summarise_kernels(selection)) {
    if (launch.block_x == 0) {
      continue;
    }
    const bool has_resources = launch.registers > 0;
    const std::int64_t shared =
        std::int64_t{launch.static_shared_bytes} + launch.dynamic_shared_bytes;
    table.rows.push_back({durations.total, durations.count,
                          fmt::format("{}x{}x{}", launch.grid_x, launch.grid_y, launch.grid_z),
                          fmt::format("{}x{}x{}", launch.block_x, launch.block_y, launch.block_z),
                          has_resources ? cell(launch.registers) : Cell(),
                          has_resources ? cell(shared) : Cell(),
                          occupancy ? decimal(occupancy->pct) : Cell(),
                          occupancy ? std::string(to_string(occupancy->limit)) : Cell(),
                          occupancy ? decimal(occupancy->waves, 2) : Cell(), name});
  }
  return table;
}

}  // namespace dprof::analysis::stats
