#include "analysis/stats/reports.h"

namespace dprof::analysis::stats {

std::span<const StatsReport> stats_reports() {
  static constexpr StatsReport kReports[] = {
      {"nvtx_sum", "NVTX ranges and annotations", nvtx_sum},
      {"nvtx_gpu_proj_sum", "The GPU work launched in each range", nvtx_gpu_proj_sum, kOnRequest},
      {"operator_sum", "PyTorch's CPU operators", operator_sum, kOnRequest},
      {"osrt_sum", "Blocking calls of the operating system", osrt_sum},
      {"cuda_api_sum", "CUDA calls", cuda_api_sum},
      {"cuda_gpu_kern_sum", "Kernels", cuda_gpu_kern_sum},
      {"cuda_gpu_kern_sum:base", "Kernels by their bare names", cuda_gpu_kern_sum_base, kOnRequest},
      {"kernel_operator_sum", "Kernels by their bare names and operators", kernel_operator_sum,
       kOnRequest},
      {"operator_gpu_sum", "GPU time by operator and shapes", operator_gpu_sum, kOnRequest},
      {"module_sum", "GPU time by module", module_sum, kOnRequest},
      {"line_sum", "The hosts' time by line of the program", line_sum, kOnRequest},
      {"cuda_gpu_kern_occupancy_sum", "Theoretical occupancy", cuda_gpu_kern_occupancy_sum},
      {"kernel_counter_sum", "The GPU's counters in each kernel", kernel_counter_sum},
      {"cuda_kern_exec_sum", "Launch, queue and kernel time", cuda_kern_exec_sum, kOnRequest},
      {"cuda_gpu_mem_time_sum", "Copies and memsets by time", cuda_gpu_mem_time_sum},
      {"cuda_gpu_mem_size_sum", "Copies and memsets by size", cuda_gpu_mem_size_sum},
      {"cuda_gpu_mem_bandwidth_sum", "Bandwidth of copies", cuda_gpu_mem_bandwidth_sum},
      {"gpu_memory_sum", "Allocated GPU memory by rank and phase", gpu_memory_sum},
      {"nccl_sum", "Communication kernels by function", nccl_sum},
      {"mpi_event_sum", "MPI calls", mpi_event_sum},
      {"nccl_traffic_sum", "NCCL's network traffic between ranks", nccl_traffic_sum, kOfHosts},
      {"nccl_transfer_size_sum", "Sizes of NCCL's network transfers", nccl_transfer_size_sum,
       kOfHosts},
      {"link_sum", "NICs, NVLink, NVSwitch and PCIe", link_sum, kOfHosts},
      {"gpu_metric_sum", "GPU activity, clocks and throttling", gpu_metric_sum, kOfHosts},
      {"counter_sum", "Every hardware counter", counter_sum, kOnRequest | kOfHosts | kOfWholeRun},
      {"cpu_sample_sum", "CPU samples by function", cpu_sample_sum, kOfWholeRun},
      {"thread_state_sum", "What each thread's time went to", thread_state_sum, kOfWholeRun},
  };
  return kReports;
}

StatsTable compute_by_rank(const StatsReport& report, const Selection& selection) {
  if (report.is(kOfHosts)) {
    return report.compute(selection);
  }
  StatsTable all;
  for (const Rank rank : selection.run().ranks()) {
    if (!selection.ranks().contains(rank.value)) {
      continue;
    }
    StatsTable own = report.compute(selection.of_rank(rank));
    if (own.columns[0] != "Rank") {
      own.columns.insert(own.columns.begin(), "Rank");
      for (Cells& row : own.rows) {
        row.insert(row.begin(), cell(rank.value));
      }
    }
    all.columns = own.columns;
    std::move(own.rows.begin(), own.rows.end(), std::back_inserter(all.rows));
  }
  return all;
}

}  // namespace dprof::analysis::stats
