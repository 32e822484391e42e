// The reports of `dprof stats`. Those that Nsight Systems has keep its names, columns and rounding.
#pragma once

#include <span>
#include <string_view>

#include "analysis/stats/selection.h"
#include "analysis/stats/stats_table.h"

namespace dprof::analysis::stats {

enum ReportTrait : std::uint8_t {
  kOnRequest = 1,   ///< The others are shown, if they have rows, when no report is asked for.
  kOfHosts = 2,     ///< About hardware that ranks share, so it cannot be split by rank.
  kOfWholeRun = 4,  ///< It cannot be limited to some iterations.
};

struct StatsReport {
  std::string_view name;
  std::string_view title;
  StatsTable (*compute)(const Selection&);
  unsigned traits = 0;

  bool is(ReportTrait trait) const { return (traits & trait) != 0; }
};

std::span<const StatsReport> stats_reports();

/// The report's rows for each chosen rank in turn, after a "Rank" column.
StatsTable compute_by_rank(const StatsReport& report, const Selection& selection);

// host_time_reports.cpp
StatsTable cuda_api_sum(const Selection& selection);
StatsTable nvtx_sum(const Selection& selection);
StatsTable operator_sum(const Selection& selection);
StatsTable osrt_sum(const Selection& selection);
StatsTable mpi_event_sum(const Selection& selection);
/// A call's name without a suffix such as "_v7000", where nsys drops it.
std::string api_name(std::string_view recorded);
/// "PushPop" or "StartEnd", and "domain:name". Empty for what nsys would not count as a range.
Labels nvtx_labels(const Range& range, const StringTable& strings);

// kernel_reports.cpp
StatsTable cuda_gpu_kern_sum(const Selection& selection);
StatsTable cuda_gpu_kern_sum_base(const Selection& selection);
StatsTable cuda_gpu_kern_occupancy_sum(const Selection& selection);

// origin_reports.cpp
StatsTable operator_gpu_sum(const Selection& selection);
StatsTable module_sum(const Selection& selection);
StatsTable kernel_operator_sum(const Selection& selection);
StatsTable line_sum(const Selection& selection);

// memory_reports.cpp
StatsTable cuda_gpu_mem_time_sum(const Selection& selection);
StatsTable cuda_gpu_mem_size_sum(const Selection& selection);
StatsTable cuda_gpu_mem_bandwidth_sum(const Selection& selection);

// Each in the file of its name.
StatsTable cuda_kern_exec_sum(const Selection& selection);
StatsTable nvtx_gpu_proj_sum(const Selection& selection);
StatsTable gpu_memory_sum(const Selection& selection);
StatsTable nccl_sum(const Selection& selection);
StatsTable kernel_counter_sum(const Selection& selection);

// hardware_reports.cpp
StatsTable link_sum(const Selection& selection);
StatsTable gpu_metric_sum(const Selection& selection);
StatsTable nccl_traffic_sum(const Selection& selection);
StatsTable nccl_transfer_size_sum(const Selection& selection);
StatsTable counter_sum(const Selection& selection);
StatsTable cpu_sample_sum(const Selection& selection);
StatsTable thread_state_sum(const Selection& selection);

}  // namespace dprof::analysis::stats
