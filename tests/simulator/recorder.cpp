#include "tests/simulator/recorder.h"

#include <fmt/format.h>

#include "trace/names.h"
#include "trace/quality.h"

namespace dprof::simulator {
namespace {

constexpr ThreadId kMainThread = 4242;
constexpr Nanos kUptime = 86'400 * kSecond;
constexpr std::size_t kChunkEvents = 4096;

Nanos clock_offset(const JobPlan& plan, int host) {
  std::mt19937_64 random(plan.seed * 1'000'003 + host);
  return kUptime + static_cast<Nanos>(random() % (2 * plan.skew_ns + 1)) - plan.skew_ns;
}

struct CallNames {
  std::string_view kernel;
  std::string_view mpi;
};

CallNames names_of(Function function) {
  switch (function) {
    case Function::kAllGather:
      return {"ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgs)", "MPI_Allgather"};
    case Function::kReduceScatter:
      return {"ncclDevKernel_ReduceScatter_Sum_bf16_RING_LL(ncclDevKernelArgs)",
              "MPI_Reduce_scatter"};
    case Function::kSend:
      return {"ncclDevKernel_SendRecv(ncclDevKernelArgs)", "MPI_Send"};
    case Function::kRecv:
      return {"ncclDevKernel_SendRecv(ncclDevKernelArgs)", "MPI_Recv"};
    default:
      return {"ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgs)", "MPI_Allreduce"};
  }
}

}  // namespace

Recorder::Recorder(const JobPlan& plan, int rank)
    : plan_(plan),
      rank_(rank),
      offset_ns_(clock_offset(plan, rank / plan.ranks_per_host)),
      chance_(std::mt19937_64(plan.seed * 7919 + rank)()) {
  describe();
  probe(0);
}

void Recorder::describe() {
  const bool gpu = plan_.recording != Recording::kMpi;
  const StringId host = batch_.strings.intern(fmt::format("node{}", rank_ / plan_.ranks_per_host));
  batch_.identities.push_back({.host = host,
                               .clock = host,
                               .program = intern("simulated"),
                               .recorder = intern("dprof"),
                               .pid = 1000 + rank_,
                               .rank = rank_,
                               .world_size = plan_.ranks()});
  batch_.thread_names.push_back({kMainThread, intern("main")});
  if (gpu) {
    batch_.devices.push_back({.name = intern("Simulated GPU"),
                              .uuid = batch_.strings.intern(fmt::format("GPU-{:08x}", rank_)),
                              .memory_bytes = std::int64_t{80} << 30,
                              .compute_major = 9,
                              .multiprocessors = 132,
                              .warp_size = 32,
                              .threads_per_multiprocessor = 2048,
                              .blocks_per_multiprocessor = 32,
                              .registers_per_multiprocessor = 65536,
                              .shared_bytes_per_multiprocessor = 233472});
  }
  for (const auto& [axis, name] :
       {std::pair{Axis::kData, "data"}, {Axis::kTensor, "tensor"}, {Axis::kPipeline, "pipeline"}}) {
    const Place place = place_of(plan_, rank_, axis);
    if (place.size > 1) {
      batch_.communicators.push_back(
          {.id = place.communicator,
           .name = batch_.strings.intern(fmt::format("{} {}", name, place.communicator.value / 3)),
           .size = place.size,
           .position = place.position,
           .device = gpu ? 0 : kUnknown,
           .library = gpu ? Library::kNccl : Library::kMpi});
    }
  }
}

void Recorder::probe(Nanos time) {
  constexpr Nanos kOneWay = 4 * kMicrosecond;
  if (plan_.probes && rank_ % plan_.ranks_per_host == 0) {
    const Nanos there = time + kOneWay + clock_offset(plan_, 0);
    batch_.probes.push_back(
        {local(time), local(time + 2 * kOneWay), intern("node0"), there, there});
  }
}

bool Recorder::kept() {
  const bool lose = plan_.loss > 0 && chance_() < plan_.loss * std::minstd_rand::max();
  lost_ += lose ? 1 : 0;
  return !lose;
}

StringId Recorder::intern(std::string_view literal) {
  const auto [place, added] = literals_.try_emplace(literal.data());
  if (added) {
    place->second = batch_.strings.intern(literal);
  }
  return place->second;
}

void Recorder::range(std::string_view name, Span span) {
  if (kept()) {
    batch_.ranges.push_back({.start = local(span.start),
                             .end = local(span.end),
                             .name = batch_.strings.intern(name),
                             .thread = kMainThread});
  }
}

void Recorder::call(std::string_view name, CudaCallKind kind, Span span) {
  ++correlation_;
  if (plan_.recording != Recording::kGpuOnly && kept()) {
    batch_.cuda_calls.push_back({.start = local(span.start),
                                 .end = local(span.end),
                                 .name = intern(name),
                                 .thread = kMainThread,
                                 .correlation = correlation_,
                                 .kind = kind});
  }
}

void Recorder::sync(SyncKind kind, StreamId stream, Nanos time) {
  if (plan_.recording == Recording::kFull && kept()) {
    batch_.syncs.push_back({.time = local(time),
                            .correlation = correlation_,
                            .event = kind == SyncKind::kStreamSync ? 0U : 1U,
                            .stream = stream,
                            .device = 0,
                            .kind = kind});
  }
}

void Recorder::kernel(const Instruction& instruction, Span span) {
  const bool communicates = instruction.action == Action::kCommunicate;
  if (kept()) {
    batch_.kernels.push_back(
        {.start = local(span.start),
         .end = local(span.end),
         .name = intern(communicates ? names_of(instruction.function).kernel : instruction.name),
         .stream = communicates ? stream_of(instruction.axis) : kComputeStream,
         .correlation = correlation_,
         .grid_x = communicates ? 16 : instruction.blocks,
         .grid_y = 1,
         .grid_z = 1,
         .block_x = 256,
         .block_y = 1,
         .block_z = 1,
         .registers = 32});
  }
}

void Recorder::copy(const Instruction& instruction, Span span) {
  if (kept()) {
    batch_.memory_ops.push_back(
        {.start = local(span.start),
         .end = local(span.end),
         .stream = kComputeStream,
         .correlation = correlation_,
         .bytes = instruction.bytes,
         .kind = MemoryOpKind::kHostToDevice,
         .source = instruction.pageable ? MemoryKind::kPageable : MemoryKind::kPinned,
         .destination = MemoryKind::kDevice});
  }
}

void Recorder::exchange(const Instruction& instruction, std::int64_t sequence, Nanos called,
                        Span span) {
  const bool mpi = plan_.recording == Recording::kMpi;
  correlation_ += mpi ? 1 : 0;
  const std::int64_t ordinal = is_point_to_point(instruction.function)
                                   ? kUnknown
                                   : ordinals_[static_cast<std::size_t>(instruction.axis)]++;
  if (kept()) {
    batch_.operations.push_back(
        {.time = local(called),
         .id = correlation_,
         .communicator = place_of(plan_, rank_, instruction.axis).communicator,
         .sequence = sequence,
         .ordinal = ordinal,
         .bytes = instruction.bytes,
         .correlation = correlation_,
         .thread = kMainThread,
         .datatype = intern("bfloat16"),
         .peer = instruction.peer,
         .function = instruction.function,
         .library = mpi ? Library::kMpi : Library::kNccl});
  }
  if (!mpi) {
    return kernel(instruction, span);
  }
  if (kept()) {
    batch_.completions.push_back(
        {.time = local(span.end), .operation = correlation_, .call = correlation_});
  }
  if (kept()) {
    batch_.mpi_calls.push_back({local(span.start), local(span.end),
                                intern(names_of(instruction.function).mpi), kMainThread,
                                correlation_});
  }
}

void Recorder::flush(Nanos time, bool ended, const std::function<void(Rank, const Batch&)>& store) {
  probe(time);
  if (ended) {
    batch_.endings.push_back({.time = local(time)});
    if (lost_ > 0) {
      batch_.add_quality(kLostEvents, lost_);
    }
  }
  if (ended || batch_.event_count() >= kChunkEvents) {
    store(Rank{rank_}, batch_);
    batch_.clear_rows();
  }
}

}  // namespace dprof::simulator
