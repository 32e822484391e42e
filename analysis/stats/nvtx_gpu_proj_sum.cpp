// Each range projected onto the GPU: from the first start to the last end of the work that its
// thread launched inside it.
#include <algorithm>

#include "analysis/stats/reports.h"

namespace dprof::analysis::stats {
namespace {

struct Projections {
  Distribution on_gpu;
  Nanos on_host_ns = 0;
  std::int64_t launches = 0;
  std::int64_t levels = 0;
  std::int64_t children = 0;  ///< Those that launched something themselves.

  void merge(const Projections& other) {
    on_gpu.merge(other.on_gpu);
    on_host_ns += other.on_host_ns;
    launches += other.launches;
    levels += other.levels;
    children += other.children;
  }
};

struct LaunchedWork {
  LocalInterval call;
  LocalInterval work;
};

struct ThreadActivities {
  std::vector<Range> ranges;
  std::vector<LaunchedWork> launches;
};

LocalInterval covering(LocalInterval a, LocalInterval b) {
  return {std::min(a.start, b.start), std::max(a.end, b.end)};
}

std::unordered_map<Correlation, LocalInterval> work_by_correlation(const Process& process) {
  std::unordered_map<Correlation, LocalInterval> extents;
  const auto add = [&](const auto& rows) {
    for (const auto& row : rows) {
      const LocalInterval interval{row.start, row.end};
      LocalInterval& extent = extents.try_emplace(row.correlation, interval).first->second;
      extent = covering(extent, interval);
    }
  };
  scan_events(process, {Table::kKernels, Table::kMemoryOps}, [&](const Batch& batch) {
    add(batch.kernels);
    add(batch.memory_ops);
  });
  extents.erase(0);
  return extents;
}

/// `group_of(range)` is null for a range that is not chosen.
template <class GroupOf>
void project(ThreadActivities& thread, GroupOf group_of) {
  std::stable_sort(thread.ranges.begin(), thread.ranges.end(), [](const Range& a, const Range& b) {
    return std::tie(a.start, b.end) < std::tie(b.start, a.end);
  });
  std::sort(
      thread.launches.begin(), thread.launches.end(),
      [](const LaunchedWork& a, const LaunchedWork& b) { return a.call.start < b.call.start; });

  std::vector<std::pair<LocalTime, Projections*>> parents;
  for (const Range& range : thread.ranges) {
    while (!parents.empty() && parents.back().first < range.end) {
      parents.pop_back();
    }
    LocalInterval on_gpu{LocalTime::max(), LocalTime::min()};
    std::int64_t launches = 0;
    for (auto launch = std::partition_point(
             thread.launches.begin(), thread.launches.end(),
             [&](const LaunchedWork& each) { return each.call.start < range.start; });
         launch != thread.launches.end() && launch->call.start <= range.end; ++launch) {
      if (launch->call.end <= range.end) {
        on_gpu = covering(on_gpu, launch->work);
        launches += 1;
      }
    }
    Projections* group = launches > 0 ? group_of(range) : nullptr;
    if (group != nullptr) {
      group->on_gpu.add(on_gpu.length());
      group->on_host_ns += range.end - range.start;
      group->launches += launches;
      group->levels += std::ssize(parents);
      if (!parents.empty() && parents.back().second != nullptr) {
        parents.back().second->children += 1;
      }
    }
    parents.emplace_back(range.end, group);
  }
}

void add_projections(const Selection& selection, const Process& process,
                     std::map<Labels, Projections>& groups) {
  const auto work = work_by_correlation(process);
  std::map<ThreadId, ThreadActivities> threads;
  const StringTable strings =
      scan_events(process, {Table::kCudaCalls, Table::kRanges}, [&](const Batch& batch) {
        for (const CudaCall& call : batch.cuda_calls) {
          if (const auto found = work.find(call.correlation); found != work.end()) {
            threads[call.thread].launches.push_back({{call.start, call.end}, found->second});
          }
        }
        for (const Range& range : batch.ranges) {
          if (!nvtx_labels(range, batch.strings).empty()) {
            threads[range.thread].ranges.push_back(range);
          }
        }
      });
  for (auto& [id, thread] : threads) {
    project(thread, [&](const Range& range) {
      return selection.includes(process, range.start) ? &groups[nvtx_labels(range, strings)]
                                                      : nullptr;
    });
  }
}

}  // namespace

StatsTable nvtx_gpu_proj_sum(const Selection& selection) {
  StatsTable table{.columns = {"Range", "Style", "Total Proj Time (ns)", "Total Range Time (ns)",
                               "Range Instances"}};
  add_spread_columns(table.columns, "Proj ");
  table.columns.insert(table.columns.end(),
                       {"Total GPU Ops", "Avg GPU Ops", "Avg Range Lvl", "Avg Num Child"});

  const auto groups = selection.gather<Labels, Projections>(
      [&](const Process& process, auto& own) { add_projections(selection, process, own); });
  for (const auto& [labels, group] : groups) {
    const Statistics on_gpu = group.on_gpu.statistics();
    Cells row{labels[1], labels[0], on_gpu.total, group.on_host_ns, on_gpu.count};
    add_spread(row, on_gpu);
    row.emplace_back(group.launches);
    for (const std::int64_t total : {group.launches, group.levels, group.children}) {
      row.push_back(decimal(static_cast<double>(total) / on_gpu.count));
    }
    table.rows.push_back(std::move(row));
  }
  sort_descending(table, 2);
  return table;
}

}  // namespace dprof::analysis::stats
