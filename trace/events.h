// The event model: what happened in one process, whichever tool recorded it.
//
// An event has either `start` and `end` or one `time`, on the process's own clock. Enumerators are
// stored by number, so new ones go at the end. `facts.h` has the rows that describe a process.
#pragma once

#include <cstdint>

#include "trace/types.h"

namespace dprof {

/// A CUDA device ordinal as the process sees it.
using DeviceIndex = std::int32_t;
/// Unique within a process and device.
using StreamId = std::uint64_t;
/// The kernel's thread id where it is known.
using ThreadId = std::uint64_t;
/// Joins a host call to the GPU work that it caused, within one process. 0 means none.
using Correlation = std::uint64_t;

/// For any signed field whose value was not recorded.
constexpr int kUnknown = -1;

struct Kernel {
  LocalTime start;
  LocalTime end;
  StringId name;  ///< Demangled.
  StreamId stream = 0;
  Correlation correlation = 0;   ///< For a node of a CUDA graph, that of the graph's launch.
  std::uint64_t graph_node = 0;  ///< 0 outside CUDA graphs.
  DeviceIndex device = 0;
  std::uint32_t grid_x = 0;  ///< The launch shape is all 0 when it was not recorded.
  std::uint32_t grid_y = 0;
  std::uint32_t grid_z = 0;
  std::uint32_t block_x = 0;
  std::uint32_t block_y = 0;
  std::uint32_t block_z = 0;
  std::uint32_t registers = 0;  ///< Per thread.
  std::uint32_t static_shared_bytes = 0;
  std::uint32_t dynamic_shared_bytes = 0;
  StringId origin;  ///< Its module, operator and shapes; see `origin.h`.
};

enum class MemoryOpKind : std::uint8_t {
  kOtherCopy,
  kHostToDevice,
  kDeviceToHost,
  kDeviceToDevice,
  kHostToHost,
  kPeerToPeer,
  kMemset,
};

enum class MemoryKind : std::uint8_t { kUnknown, kPageable, kPinned, kDevice, kArray, kManaged };

/// A copy or a memset, as the GPU ran it.
struct MemoryOp {
  LocalTime start;
  LocalTime end;
  StreamId stream = 0;
  Correlation correlation = 0;
  std::uint64_t graph_node = 0;
  std::int64_t bytes = kUnknown;
  DeviceIndex device = 0;
  MemoryOpKind kind = MemoryOpKind::kOtherCopy;
  MemoryKind source = MemoryKind::kUnknown;
  MemoryKind destination = MemoryKind::kUnknown;
  StringId origin;
};

enum class CudaCallKind : std::uint8_t {
  kOther,
  kLaunch,
  kGraphLaunch,
  kCopy,          ///< An asynchronous copy, which may still block on pageable memory.
  kBlockingCopy,  ///< cudaMemcpy and its like.
  kMemset,
  kAllocate,
  kFree,
  kEventRecord,
  kStreamWaitEvent,
  kEventSync,
  kStreamSync,
  kDeviceSync,
};

constexpr bool starts_gpu_work(CudaCallKind kind) {
  return kind == CudaCallKind::kLaunch || kind == CudaCallKind::kGraphLaunch ||
         kind == CudaCallKind::kCopy || kind == CudaCallKind::kBlockingCopy ||
         kind == CudaCallKind::kMemset;
}

/// A call of the CUDA runtime or driver (or of HIP), on the host.
struct CudaCall {
  LocalTime start;
  LocalTime end;
  StringId name;
  StringId stack;  ///< Only with --cudabacktrace; laid out as in StackSample.
  ThreadId thread = 0;
  Correlation correlation = 0;
  CudaCallKind kind = CudaCallKind::kOther;
};

enum class SyncKind : std::uint8_t {
  kEventRecord,
  kStreamWaitEvent,
  kEventSync,
  kStreamSync,
  kDeviceSync,
};

/// What a CudaCall with the same correlation recorded or waited for. A wait on `event` refers to
/// the latest earlier kEventRecord with that `event`.
struct Sync {
  LocalTime time;  ///< When the host made the call.
  Correlation correlation = 0;
  std::uint64_t event = 0;  ///< 0 when not known, and for stream and device syncs.
  StreamId stream = 0;      ///< Where the event was recorded, or which stream waits or is awaited.
  DeviceIndex device = kUnknown;
  SyncKind kind = SyncKind::kEventRecord;
};

enum class RangeKind : std::uint8_t {
  kNvtx,               ///< Pushed and popped, so it nests on its thread.
  kNvtxStartEnd,       ///< May overlap others, and end on another thread.
  kNvtxMark,           ///< start == end.
  kAnnotation,         ///< A framework's user range: ProfilerStep#N, record_function, a phase.
  kOperator,           ///< A framework's CPU operator.
  kPythonFunction,     ///< A Python frame from an imported trace.
  kGarbageCollection,  ///< A pause of Python's collector.
  kOsCall,             ///< A blocking call of the C library.
};

/// A named stretch of a host thread.
struct Range {
  LocalTime start;
  LocalTime end;
  StringId name;
  StringId domain;  ///< The NVTX domain; "" for the default one.
  ThreadId thread = 0;
  RangeKind kind = RangeKind::kNvtx;
};

/// A range or call that was still open at `time`: repeated about once a second while it lasts, and
/// written when its process dies. If it does end, a Range or call follows as usual.
struct OpenRange {
  LocalTime time;
  Nanos open_for_ns = 0;
  StringId name;
  ThreadId thread = 0;
};

/// kNccl stands for all that communicates on a GPU: kernels of any library, and copy engines.
enum class Library : std::uint8_t { kNccl, kMpi, kGloo };

constexpr bool runs_on_host(Library library) {
  return library != Library::kNccl;
}

enum class Function : std::uint8_t {
  kUnknown,
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kBroadcast,
  kReduce,
  kGather,
  kScatter,
  kBarrier,
  kScan,
  kSend,
  kRecv,
  kSendRecv,  ///< An imported point-to-point kernel whose sends and receives are not known.
};

/// One rank's part in a collective, a send or a receive, recorded when it was entered or enqueued.
///
/// A collective is (communicator, function, sequence, replay) on every member. A send and its
/// receive share (communicator, sender, receiver, tag, sequence, replay). An NCCL operation runs in
/// the kernel with its (correlation, graph_node); one kernel can hold many. Without a correlation,
/// it may run in the copies that its thread issues next. An operation of MPI or Gloo runs until its
/// Completion.
struct Operation {
  LocalTime time;
  std::uint64_t id = 0;  ///< Unique within the process, and not 0.
  CommunicatorId communicator;
  /// Counts from 0 per function, or per (sender, receiver, tag). With `replay` above 0 it counts
  /// captured operations only. kUnknown in most imports, and for a wildcard receive.
  std::int64_t sequence = kUnknown;
  /// Counts all of the communicator's collectives in call order, whatever their function.
  std::int64_t ordinal = kUnknown;
  /// Count times element size, as the caller passed them: one rank's share in an all-gather,
  /// reduce-scatter, all-to-all, gather or scatter.
  std::int64_t bytes = kUnknown;
  Correlation correlation = 0;  ///< NCCL: of the launch. MPI: the id of the starting MpiCall.
  std::uint64_t graph_node = 0;
  ThreadId thread = 0;
  StringId datatype;
  StringId algorithm;
  StringId protocol;
  std::uint32_t replay = 0;      ///< 0 when eager; n for the n-th replay of a captured operation.
  std::int32_t peer = kUnknown;  ///< The other end, or the root: a position in the communicator.
  std::int32_t tag = 0;
  Function function = Function::kUnknown;
  Library library = Library::kNccl;
  bool uneven = false;  ///< Members may rightly pass different sizes, as in MPI_Alltoallv.
  StringId split;       ///< Of an uneven all-to-all: the bytes for each member, as in "64 0 128".
};

/// A call of MPI, recorded when it returned.
struct MpiCall {
  LocalTime start;
  LocalTime end;
  StringId name;
  ThreadId thread = 0;
  Correlation id = 0;  ///< Counted apart from CUDA's correlations.
};

/// A host's operation was seen to be complete. Fields that are not kUnknown replace the
/// operation's: a receive learns its sender, tag, size and sequence only now.
struct Completion {
  LocalTime time;
  std::uint64_t operation = 0;
  Correlation call = 0;  ///< The MpiCall that saw it: the starting one, if that blocks.
  std::int64_t sequence = kUnknown;
  std::int64_t bytes = kUnknown;
  std::int32_t peer = kUnknown;
  std::int32_t tag = kUnknown;
};

/// Data that NCCL's proxy moved to or from one peer: a whole proxy operation, or one step of it.
struct NetworkTransfer {
  LocalTime start;
  LocalTime end;
  CommunicatorId communicator;
  std::uint64_t operation = 0;  ///< 0 when it cannot be told.
  std::int64_t bytes = kUnknown;
  Nanos gpu_wait_ns = kUnknown;   ///< Waiting for the local GPU.
  Nanos peer_wait_ns = kUnknown;  ///< Waiting for the other end to be ready.
  Nanos wire_ns = kUnknown;
  std::int32_t peer = kUnknown;  ///< A position in the communicator.
  std::int32_t channel = 0;
  std::int32_t steps = 1;
  bool is_send = false;
};

/// One reading of a hardware counter or gauge. The metric's name carries its unit. Counters are
/// cumulative from the first reading, with wrap-arounds and resets already taken out.
struct CounterSample {
  LocalTime time;
  StringId port;  ///< Port::name.
  StringId metric;
  std::int64_t value = 0;
};

struct StackSample {
  LocalTime time;
  ThreadId thread = 0;
  StringId stack;  ///< Symbolised frames, innermost first, one a line.
  StringId place;  ///< The innermost frame with a line outside the system's files; see `frames.h`.
};

enum class ThreadActivity : std::uint8_t { kRunning, kDescheduled, kSleeping, kInIo, kStopped };

struct ThreadState {
  LocalTime start;
  LocalTime end;
  ThreadId thread = 0;
  ThreadActivity activity = ThreadActivity::kRunning;
};

/// Where the thread that runs a rank's steps was in Python, whether it ran or blocked. A sample
/// stands for the time until the next one.
struct PythonSample {
  LocalTime time;
  ThreadId thread = 0;
  StringId stack;  ///< As in `frames.h`. "" if it changed too fast to be read.
  ThreadActivity activity = ThreadActivity::kRunning;
};

/// A model was called.
struct ModelInput {
  LocalTime time;
  StringId module;
  StringId shapes;          ///< Of the tensors among its arguments; see `origin.h`.
  bool evaluating = false;  ///< In evaluation mode, and without gradients.
};

/// What a framework's allocator held on one GPU, at `time` and in the stretch since its last
/// reading. A stretch lies within one phase. A reading with `requested_bytes` ends in an
/// out-of-memory error.
struct MemoryReading {
  LocalTime time;
  std::int64_t allocated_bytes = kUnknown;
  std::int64_t reserved_bytes = kUnknown;   ///< The most in the stretch, or that at the error.
  std::int64_t peak_bytes = kUnknown;       ///< The most that was allocated in the stretch.
  std::int64_t highest_bytes = kUnknown;    ///< The same since the process began.
  std::int64_t capacity_bytes = kUnknown;   ///< The most that the process could reserve.
  std::int64_t requested_bytes = kUnknown;  ///< Of an allocation that failed.
  StringId phase;    ///< "forward", "backward", "optimizer", "other", or "" if it is not known.
  StringId origin;   ///< Of the peak, or of the allocation that failed; see `origin.h`.
  StringId stack;    ///< Of an allocation that failed; see `frames.h`.
  StringId holders;  ///< At an error, a line such as "4096 parameters" for each that was counted.
  DeviceIndex device = 0;
};

/// A whole GPU's performance counters over some microseconds. Shares are in thousandths, and
/// kUnknown where the counter was not among those being sampled.
struct GpuSample {
  LocalTime start;
  LocalTime end;
  StringId gpu;                        ///< Device::uuid.
  std::int64_t l1_lookups = kUnknown;  ///< Counted in sectors, as are the hits.
  std::int64_t l1_hits = kUnknown;
  std::int64_t l2_lookups = kUnknown;
  std::int64_t l2_hits = kUnknown;
  std::int32_t shared_wavefronts = kUnknown;  ///< Cycles with a pass through shared memory.
  std::int32_t bank_conflicts = kUnknown;     ///< Cycles with a pass that a conflict caused.
  std::int32_t sm_active = kUnknown;          ///< Cycles in which a multiprocessor held a warp.
  std::int32_t warps_active = kUnknown;       ///< Of all the slots for warps, in all cycles.
  std::int32_t tensor_active = kUnknown;
  std::int32_t dram_throughput = kUnknown;  ///< Read and written, of the peak.
};

/// The process was alive, and everything that it had recorded on the host was collected. Written
/// about once a second, so that silence can be told from a lost connection.
struct Heartbeat {
  LocalTime time;
};

enum class CallState : std::uint8_t {
  kEnqueued,  ///< It may have started too: few jobs record starts.
  kStarted,
  kFinished,
  kReturned,  ///< It finished or failed. Gloo does not say which.
};

/// A call in a dump of PyTorch's flight recorder, which keeps each rank's latest ones.
struct FlightRecord {
  LocalTime time;       ///< When it was enqueued.
  std::int64_t id = 0;  ///< Ascends in call order.
  CommunicatorId communicator;
  std::int64_t collectives = 0;   ///< Those that the rank has entered there, this one included.
  std::int64_t transfers = 0;     ///< The same for sends and receives, or batches of them.
  std::int64_t bytes = kUnknown;  ///< As in Operation.
  Nanos least_age_ns = 0;         ///< Bounds on the time from the call to the dump.
  Nanos most_age_ns = kUnknown;
  StringId datatype;
  StringId file;  ///< The innermost Python frame outside PyTorch.
  StringId caller;
  std::int32_t line = kUnknown;
  std::int32_t peer = kUnknown;  ///< A position in the communicator.
  Function function = Function::kUnknown;
  CallState state = CallState::kEnqueued;
};

}  // namespace dprof
