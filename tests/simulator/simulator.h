// A seeded simulator of distributed training, whose truth is known. It executes each rank's
// program call by call and kernel by kernel, and shares no code with the analysis.
#pragma once

#include <functional>
#include <vector>

#include "trace/run.h"

namespace dprof::simulator {

enum class FaultKind : std::uint8_t {
  kLateHost,     ///< The ranks spend `delay_ns` more in load_batch.
  kSlowGpu,      ///< Their kernels take `factor` times as long.
  kExtraKernel,  ///< They begin each step with one more kernel, of `delay_ns`.
  kHeavyStage,   ///< The stage of the first of the ranks runs `factor` times as many kernels.
  kSlowNetwork,  ///< The data-parallel group of the first of the ranks is `factor` times slower.
};

struct Fault {
  FaultKind kind = FaultKind::kLateHost;
  std::vector<int> ranks;
  std::vector<int> iterations;  ///< Empty for all.
  Nanos delay_ns = 40 * kMillisecond;
  double factor = 1.5;
};

/// Something wasteful that every rank does in every layer.
enum class AntiPattern : std::uint8_t {
  kNone,
  kTinyKernels,
  kSyncs,
  kPageableCopies,
  kSmallCopies,
  kAllocations,
  kNarrowKernel,
  kSmallMessages,
};

/// How much of what happened reaches the trace.
enum class Recording : std::uint8_t {
  kFull,
  kNoSyncRecords,  ///< The calls, but not what they waited for.
  kGpuOnly,        ///< No CUDA calls at all.
  kMpi,            ///< There is no GPU: the host computes, and MPI communicates.
};

/// Rank = (data index × pipeline + stage) × tensor + tensor index.
struct JobPlan {
  std::uint64_t seed = 1;
  int data = 4;
  int tensor = 1;
  int pipeline = 1;
  int micro_batches = 4;  ///< Of a pipeline.
  int layers = 4;         ///< In each stage.
  int kernels = 8;        ///< In each layer and direction.
  int iterations = 8;
  int ranks_per_host = 8;
  bool sharded = false;  ///< All-gathers weights and reduce-scatters gradients, as FSDP does.
  bool overlap = true;   ///< Gradients are reduced during the backward pass.
  bool syncs = true;     ///< Else the host runs ahead until CUDA's launch queue is full.
  Nanos kernel_ns = 400 * kMicrosecond;
  Nanos load_ns = 2 * kMillisecond;
  std::int64_t bucket_bytes = std::int64_t{64} << 20;

  double noise = 0.03;     ///< The relative spread of every duration.
  Nanos hiccup_ns = 0;     ///< A host loses this much, on average, in one iteration of twenty.
  Nanos skew_ns = 0;       ///< Hosts' clocks are off by up to this, either way.
  int request_ranges = 0;  ///< Short ranges in each load_batch, as a server makes for its requests.
  bool names_requests = false;  ///< Each of them has a name of its own.
  bool probes = false;          ///< Whether clock probes are recorded.
  double loss = 0;              ///< The chance that an event is lost.
  Recording recording = Recording::kFull;
  AntiPattern anti_pattern = AntiPattern::kNone;
  std::vector<Fault> faults;

  int ranks() const { return data * tensor * pipeline; }
};

/// Gives each rank's rows to `store` in batches, and returns the true length of all iterations.
/// Faults draw no random numbers, so the same plan without them tells their true cost.
Nanos simulate(const JobPlan& plan, const std::function<void(Rank, const Batch&)>& store);

Run simulate_run(const JobPlan& plan);
Nanos true_length(const JobPlan& plan);

}  // namespace dprof::simulator
