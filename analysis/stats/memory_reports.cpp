// Copies and memsets.
#include <fmt/format.h>

#include "analysis/stats/gpu_summaries.h"
#include "analysis/stats/reports.h"
#include "trace/names.h"

namespace dprof::analysis::stats {
namespace {

std::string operation_label(MemoryOpKind kind, MemoryKind source, MemoryKind destination) {
  if (kind == MemoryOpKind::kMemset) {
    return "[CUDA memset]";
  }
  std::string direction(kind == MemoryOpKind::kOtherCopy ? "Unknown" : to_string(kind));
  if (source == MemoryKind::kArray) {
    direction.replace(0, direction.find('-'), "Array");
  }
  if (destination == MemoryKind::kArray) {
    direction.replace(direction.rfind('-') + 1, std::string::npos, "Array");
  }
  return fmt::format("[CUDA memcpy {}]", direction);
}

/// `measure` is negative for a copy that does not count.
std::map<Labels, Distribution> by_operation(const Selection& selection,
                                            std::int64_t (*measure)(const MemoryOp&)) {
  return selection.gather<Labels, Distribution>([&](const Process& process, auto& groups) {
    scan_events(process, {Table::kMemoryOps}, [&](const Batch& batch) {
      for (const MemoryOp& copy : batch.memory_ops) {
        if (measure(copy) >= 0 && selection.includes(process, copy.start)) {
          groups[{operation_label(copy.kind, copy.source, copy.destination)}].add(measure(copy));
        }
      }
    });
  });
}

}  // namespace

StatsTable cuda_gpu_mem_time_sum(const Selection& selection) {
  return time_table(
      by_operation(selection, [](const MemoryOp& copy) { return copy.end - copy.start; }), "Count",
      {"Operation"});
}

StatsTable cuda_gpu_mem_size_sum(const Selection& selection) {
  StatsTable table{.columns = {"Total (MB)", "Count", "Avg (MB)", "Med (MB)", "Min (MB)",
                               "Max (MB)", "StdDev (MB)", "Operation"}};
  for (const auto& [labels, group] :
       by_operation(selection, [](const MemoryOp& copy) { return copy.bytes; })) {
    const Statistics bytes = group.statistics();
    table.rows.push_back({megabytes(bytes.total), bytes.count, megabytes(bytes.mean),
                          megabytes(bytes.median), megabytes(bytes.lowest),
                          megabytes(bytes.highest), megabytes(bytes.deviation), labels[0]});
  }
  sort_descending(table, 0);
  return table;
}

StatsTable cuda_gpu_mem_bandwidth_sum(const Selection& selection) {
  StatsTable table{.columns = {"Total Time (ns)", "Count", "Total (MB)", "Bandwidth (GB/s)",
                               "Of Peak (%)", "From", "To", "Operation"}};
  const auto memory = [](MemoryKind kind) {
    return kind == MemoryKind::kUnknown ? Cell() : std::string(to_string(kind));
  };
  for (const CopySummary& copies : summarise_copies(selection)) {
    table.rows.push_back({copies.duration_ns.total, copies.duration_ns.count,
                          copies.bytes.count > 0 ? megabytes(copies.bytes.total) : Cell(),
                          decimal(copies.bandwidth_gbps, 3), decimal(copies.peak_pct),
                          memory(copies.source), memory(copies.destination),
                          operation_label(copies.kind, copies.source, copies.destination)});
  }
  return table;
}

}  // namespace dprof::analysis::stats
