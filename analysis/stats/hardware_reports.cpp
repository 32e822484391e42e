// Links, GPU metrics, NCCL's network traffic and CPU activity, as analysis/fabric and analysis/host
// sum them up.
#include <algorithm>

#include "analysis/fabric/counter_sum.h"
#include "analysis/fabric/fabric.h"
#include "analysis/host/cpu_sum.h"
#include "analysis/stats/reports.h"
#include "trace/names.h"

namespace dprof::analysis::stats {
namespace {

FabricSummary fabric_of(const Selection& selection) {
  const Analysis* analysis = selection.analysis();
  if (analysis == nullptr || analysis->result.iterations.empty()) {
    return summarise_fabric(selection.run(), {});
  }
  const std::vector<Iteration>& iterations = analysis->result.iterations;
  return summarise_fabric(selection.run(), analysis->clocks,
                          {iterations.front().interval.start, iterations.back().interval.end});
}

bool has_chosen_rank(const Selection& selection, const std::string& host) {
  const std::vector<const Process*> processes = selection.processes();
  return selection.ranks().is_everything() ||
         std::any_of(processes.begin(), processes.end(),
                     [&](const Process* process) { return process->host == host; });
}

}  // namespace

StatsTable link_sum(const Selection& selection) {
  StatsTable table{.columns = {"Host", "Port", "Kind", "Measured At", "Sent (MB)", "Received (MB)",
                               "Avg Packet (B)", "Peak (MB/s)", "Of Line Rate (%)", "Errors",
                               "Drops", "Retransmits", "Congestion", "Remote"}};
  for (const LinkSummary& link : fabric_of(selection).links) {
    if (has_chosen_rank(selection, link.host)) {
      table.rows.push_back({link.host, link.port, std::string(to_string(link.kind)),
                            link.measured_at, megabytes(link.tx_bytes), megabytes(link.rx_bytes),
                            decimal(link.mean_packet_bytes), megabytes(link.peak_bytes_per_s),
                            decimal(link.peak_line_rate_pct), cell(link.errors), cell(link.drops),
                            cell(link.retransmits), cell(link.congestion_events), link.remote});
    }
  }
  return table;
}

StatsTable gpu_metric_sum(const Selection& selection) {
  StatsTable table{.columns = {"Host", "GPU", "Ranks", "Busy (%)", "SM Active (%)",
                               "Tensor Active (%)", "Memory Active (%)", "SM Clock (MHz)",
                               "Peak Memory (MB)", "Throttled (%)", "Throttled By"}};
  for (const GpuSummary& gpu : fabric_of(selection).gpus) {
    std::string reasons;
    for (const std::string& reason : gpu.throttle_reasons) {
      reasons += (reasons.empty() ? "" : ", ") + reason;
    }
    if (has_chosen_rank(selection, gpu.host)) {
      table.rows.push_back({gpu.host, gpu.port, format_ranks(gpu.ranks), decimal(gpu.busy_pct),
                            decimal(gpu.sm_active_pct), decimal(gpu.tensor_active_pct),
                            decimal(gpu.memory_active_pct), decimal(gpu.sm_clock_mhz),
                            megabytes(gpu.peak_memory_bytes), decimal(gpu.throttled_pct), reasons});
    }
  }
  return table;
}

StatsTable nccl_traffic_sum(const Selection& selection) {
  StatsTable table{.columns = {"Sender", "Receiver", "Transfers", "Total (MB)", "Bandwidth (GB/s)",
                               "Peer Wait (ns)"}};
  for (const PeerTraffic& pair : fabric_of(selection).traffic) {
    if (selection.ranks().contains(pair.sender.value) ||
        selection.ranks().contains(pair.receiver.value)) {
      table.rows.push_back({cell(pair.sender.value), cell(pair.receiver.value), pair.transfers,
                            megabytes(pair.bytes), decimal(pair.bandwidth_gbps, 3),
                            cell(pair.peer_wait_ns)});
    }
  }
  return table;
}

StatsTable nccl_transfer_size_sum(const Selection& selection) {
  StatsTable table{.columns = {"Up To (B)", "Transfers"}};
  for (const TransferSizeBucket& bucket : fabric_of(selection).transfer_sizes) {
    table.rows.push_back({bucket.up_to_bytes, bucket.transfers});
  }
  return table;
}

StatsTable counter_sum(const Selection& selection) {
  StatsTable table{
      .columns = {"Host", "Port", "Metric", "Unit", "Samples", "Total", "Avg", "Min", "Max"}};
  for (const MetricSum& sum : sum_counters(selection.run())) {
    if (has_chosen_rank(selection, sum.host)) {
      table.rows.push_back({sum.host, sum.port, sum.metric, sum.unit, sum.samples, cell(sum.total),
                            decimal(sum.mean), decimal(sum.lowest), decimal(sum.highest)});
    }
  }
  return table;
}

StatsTable cpu_sample_sum(const Selection& selection) {
  StatsTable table{.columns = {"Self (%)", "Self Samples", "Total (%)", "Total Samples", "Name"}};
  const std::vector<FunctionSamples> functions =
      sum_cpu_samples(selection.run(), selection.ranks());
  std::int64_t samples = 0;
  for (const FunctionSamples& function : functions) {
    samples += function.self;
  }
  for (const auto& [name, self, total] : functions) {
    table.rows.push_back({percent(self, samples), self, percent(total, samples), total, name});
  }
  return table;
}

StatsTable thread_state_sum(const Selection& selection) {
  StatsTable table{.columns = {"Rank", "TID", "Running (ns)", "Descheduled (ns)", "Sleeping (ns)",
                               "In I/O (ns)", "Stopped (ns)", "Name"}};
  for (const ThreadTimes& thread : sum_thread_states(selection.run(), selection.ranks())) {
    Cells row{cell(thread.rank.value), cell(thread.thread)};
    row.insert(row.end(), thread.ns.begin(), thread.ns.end());
    row.emplace_back(thread.name);
    table.rows.push_back(std::move(row));
  }
  return table;
}

}  // namespace dprof::analysis::stats
