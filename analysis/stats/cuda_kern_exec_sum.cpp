// Each kernel joined to its launch: total (T), API (A), queue (Q) and kernel (K) time.
#include <algorithm>
#include <array>

#include "analysis/stats/reports.h"

namespace dprof::analysis::stats {
namespace {

struct LaunchTimes {
  Distribution total;
  Distribution api;
  Distribution queue;  ///< Only of kernels that started after their launch returned.
  Distribution kernel;

  void add(const CudaCall& launch, const Kernel& launched) {
    total.add(std::max(launch.end, launched.end) - launch.start);
    api.add(launch.end - launch.start);
    if (launched.start >= launch.end) {
      queue.add(launched.start - launch.end);
    }
    kernel.add(launched.end - launched.start);
  }

  void merge(const LaunchTimes& other) {
    total.merge(other.total);
    api.merge(other.api);
    queue.merge(other.queue);
    kernel.merge(other.kernel);
  }
};

/// Process, thread, device, call and kernel.
using LaunchKey = std::tuple<std::int64_t, ThreadId, DeviceIndex, std::string, std::string>;

void add_launches(const Selection& selection, const Process& process,
                  std::map<LaunchKey, LaunchTimes>& groups) {
  std::unordered_map<Correlation, CudaCall> launches;
  const StringTable call_names = scan_events(process, {Table::kCudaCalls}, [&](const Batch& batch) {
    for (const CudaCall& call : batch.cuda_calls) {
      if (call.kind != CudaCallKind::kOther && call.correlation != 0) {
        launches.try_emplace(call.correlation, call);
      }
    }
  });
  std::map<std::tuple<ThreadId, DeviceIndex, StringId, StringId>, LaunchTimes> by_id;
  const StringTable kernel_names = scan_events(process, {Table::kKernels}, [&](const Batch& batch) {
    for (const Kernel& kernel : batch.kernels) {
      const auto found = launches.find(kernel.correlation);
      if (found != launches.end() && selection.includes(process, kernel.start)) {
        const CudaCall& launch = found->second;
        by_id[{launch.thread, kernel.device, launch.name, kernel.name}].add(launch, kernel);
      }
    }
  });
  for (const auto& [key, times] : by_id) {
    const auto [thread, device, call, kernel] = key;
    groups[{process.pid, thread, device, api_name(call_names[call]), kernel_names[kernel]}].merge(
        times);
  }
}

}  // namespace

StatsTable cuda_kern_exec_sum(const Selection& selection) {
  StatsTable table{.columns = {"PID", "TID", "DevId", "Count", "QCount"}};
  const std::size_t mean_total_column = table.columns.size();
  for (const char* prefix : {"T", "A", "Q", "K"}) {
    add_spread_columns(table.columns, prefix);
  }
  table.columns.insert(table.columns.end(), {"API Name", "Kernel Name"});

  const auto groups = selection.gather<LaunchKey, LaunchTimes>(
      [&](const Process& process, auto& own) { add_launches(selection, process, own); });
  for (const auto& [key, times] : groups) {
    const auto& [pid, thread, device, call, kernel] = key;
    const std::array spreads{times.total.statistics(), times.api.statistics(),
                             times.queue.statistics(), times.kernel.statistics()};
    Cells row{pid, cell(thread), cell(device), spreads[0].count, spreads[2].count};
    for (const Statistics& spread : spreads) {
      add_spread(row, spread);
    }
    row.insert(row.end(), {call, kernel});
    table.rows.push_back(std::move(row));
  }
  sort_descending(table, mean_total_column);
  return table;
}

}  // namespace dprof::analysis::stats
