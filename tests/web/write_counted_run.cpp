// Writes a simulated job of two hosts, each with the counters that a sampler would have read every
// 50 ms from the job's start. Host n sends (n + 1) GB/s. Each GPU is 60% active in the first 50 ms
// and idle afterwards, and reports its power cap from 100 ms on. Rank 0's GPU has a sample of its
// performance counters for each kernel that computes. With --link-down, the links are down at 50
// ms.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "tests/simulator/simulator.h"
#include "trace/metrics.h"
#include "trace/run_directory.h"

namespace dprof {
namespace {

constexpr int kHosts = 2;
constexpr int kRanksPerHost = 2;
constexpr Nanos kSamplePeriod = 50 * kMillisecond;

Batch host_counters(int number, LocalTime start, bool link_fails) {
  Batch batch;
  const StringId host = batch.strings.intern(fmt::format("node{}", number));
  const StringId nic = batch.strings.intern("mlx5_0:1");
  const StringId gpu = batch.strings.intern("gpu0");
  batch.identities.push_back({.host = host, .clock = host, .role = ProcessRole::kHost});
  batch.ports = {{.name = nic, .kind = PortKind::kInfiniBand},
                 {.name = gpu, .kind = PortKind::kGpu}};
  for (int sample = 0; sample <= 4; ++sample) {
    const auto add = [&](StringId port, std::string_view metric, std::int64_t value) {
      batch.counters.push_back(
          {start + sample * kSamplePeriod, port, batch.strings.intern(metric), value});
    };
    add(nic, metric::kTxBytes, sample * kSamplePeriod * (number + 1));
    if (link_fails) {
      add(nic, metric::kLinkUp, sample == 1 ? 0 : 1);
    }
    add(gpu, metric::kSmActivePct, sample == 1 ? 60 : 0);
    add(gpu, metric::kThrottleReasons, sample >= 2 ? metric::kThrottleReasonBits.front().bit : 0);
  }
  return batch;
}

Batch with_gpu_samples(Batch batch) {
  const StringId gpu = batch.strings.intern("GPU-sampled");
  for (Device& device : batch.devices) {
    device.uuid = gpu;
  }
  batch.add_source(metric::kGpuCountersSource, true);
  for (const Kernel& kernel : batch.kernels) {
    if (!batch.strings[kernel.name].starts_with("nccl")) {
      batch.gpu_samples.push_back({.start = kernel.start,
                                   .end = kernel.end,
                                   .gpu = gpu,
                                   .sm_active = 900,
                                   .warps_active = 450,
                                   .tensor_active = 700,
                                   .dram_throughput = 250});
    }
  }
  return batch;
}

void write_run(const std::filesystem::path& directory, bool links_fail) {
  const simulator::JobPlan plan{
      .data = kHosts * kRanksPerHost, .ranks_per_host = kRanksPerHost, .probes = true};
  write_manifest(directory, {.name = "counted", .job_id = "1"});
  SegmentWriter writer(directory);
  std::map<int, ChunkEncoder> encoders;
  const auto store = [&](int process, int rank, const Batch& batch) {
    const ProcessId id{static_cast<std::uint64_t>(process) + 1};
    for (const std::string& chunk :
         encoders.try_emplace(process, id, rank).first->second.encode(batch)) {
      writer.append(read_chunk_header(chunk).value_or(ChunkHeader{}), chunk);
    }
  };
  LocalTime start = LocalTime::max();
  simulator::simulate(plan, [&](Rank rank, const Batch& batch) {
    for (const Range& range : batch.ranges) {
      start = std::min(start, range.start);
    }
    store(rank.value, rank.value, rank.value == 0 ? with_gpu_samples(batch) : batch);
  });
  for (int host = 0; host < kHosts; ++host) {
    store(plan.ranks() + host, kUnknown, host_counters(host, start, links_fail));
  }
}

}  // namespace
}  // namespace dprof

int main(int argc, char** argv) {
  const bool links_fail = argc == 3 && std::string_view(argv[2]) == "--link-down";
  if (argc != 2 && !links_fail) {
    fmt::print(stderr, "usage: write_counted_run DIRECTORY [--link-down]\n");
    return 2;
  }
  dprof::write_run(argv[1], links_fail);
}
