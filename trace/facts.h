// The rows that describe a process rather than its activity. They are few, are read when a run is
// opened, and are never evicted. Where two describe the same thing, the later one holds.
#pragma once

#include <cstdint>

#include "trace/events.h"

namespace dprof {

enum class ProcessRole : std::uint8_t {
  kRank,        ///< Does a rank's work.
  kHelper,      ///< Belongs to a rank without being it, as a data loader's worker does.
  kHost,        ///< A wrapper's own stream: counters and clock probes.
  kAggregator,  ///< An aggregator's own stream: summaries, and its probes of another aggregator.
};

struct Identity {
  StringId host;      ///< "" in an import that names none.
  StringId clock;     ///< Processes with equal texts here read the same clock.
  StringId program;   ///< The executable's name without arguments, or the imported file's name.
  StringId recorder;  ///< "dprof", "kineto" or "nsys".
  std::int64_t pid = 0;
  std::int32_t rank = kUnknown;
  std::int32_t world_size = kUnknown;
  ProcessRole role = ProcessRole::kRank;
};

enum class EndKind : std::uint8_t {
  kExited,     ///< `code` is the exit status, or kUnknown.
  kSignalled,  ///< `code` is the signal, or kUnknown.
  kReplaced,   ///< It called exec, or an imported file ended soundly.
};

/// A process without one was cut off, or still runs.
struct Ending {
  LocalTime time;
  std::int32_t code = 0;
  EndKind kind = EndKind::kExited;
};

/// The worker that this process is, or is below, under a launcher that can restart its workers.
struct Worker {
  LocalTime time;             ///< When the process was first seen.
  std::int64_t pid = 0;       ///< The worker's, or 0 if it is not known.
  std::int32_t restarts = 0;  ///< As the launcher on this host counts them, which may be too few.
};

/// Fields that were not recorded are 0 or "".
struct Device {
  StringId name;
  StringId uuid;  ///< "GPU-…", as NVML spells it. Ranks with equal uuids share a GPU.
  StringId pci_bus;
  std::int64_t memory_bytes = 0;
  std::int64_t memory_bytes_per_s = 0;
  DeviceIndex index = 0;
  std::uint32_t compute_major = 0;
  std::uint32_t compute_minor = 0;
  std::uint32_t multiprocessors = 0;
  std::uint32_t warp_size = 0;
  std::uint32_t threads_per_multiprocessor = 0;
  std::uint32_t blocks_per_multiprocessor = 0;
  std::uint32_t registers_per_multiprocessor = 0;
  std::uint32_t shared_bytes_per_multiprocessor = 0;
  bool is_under_mps = false;
};

struct ThreadName {
  ThreadId thread = 0;
  StringId name;
};

/// This process's membership of a communicator: one row for each of its devices that takes part.
struct Communicator {
  CommunicatorId id;
  StringId name;
  std::int32_t size = kUnknown;
  std::int32_t position = kUnknown;
  DeviceIndex device = kUnknown;
  Library library = Library::kNccl;
  std::uint64_t hash = 0;  ///< NCCL's, which may repeat. 0 where it was not recorded.
  std::int64_t made_unix_ns = 0;
  /// From a flight recorder: the `collectives` of the call that finished last, or its `transfers`
  /// if it was a send or a receive. Which of the two is not recorded.
  std::int64_t last_finished = kUnknown;
};

/// Another member, where the source lists them, so that ranks without a trace can be named.
struct Member {
  CommunicatorId communicator;
  std::int32_t position = 0;
  Rank rank;
};

enum class PortKind : std::uint8_t {
  kEthernet,
  kInfiniBand,
  kRoce,
  kEfa,
  kNvLink,
  kNvSwitch,
  kPcie,
  kGpu,  ///< Not a link: the source of a GPU's own metrics.
  kSlingshot,
};

/// A source of CounterSamples on a host.
struct Port {
  StringId name;         ///< Unique on its host: "mlx5_0:1", "eth0", "gpu0/nvlink3".
  StringId gpu_uuid;     ///< The GPU that it belongs to, if any.
  StringId remote;       ///< What is at the far end, if known.
  StringId measured_at;  ///< "nic", "gpu" or "switch".
  std::int64_t line_bytes_per_s = kUnknown;  ///< In one direction.
  PortKind kind = PortKind::kEthernet;
};

/// Whether a kind of data was collected: "cuda", "nccl", "mpi", "nvtx", "nvlink", "cpu_samples"…
struct SourceStatus {
  StringId source;
  StringId reason;  ///< Why not, and the remedy.
  bool available = false;
};

/// Adds to one of the counters in `quality.h`.
struct QualityCount {
  StringId counter;
  StringId detail;  ///< A sentence for the user, such as the file and byte offset. May be "".
  std::int64_t count = 0;
};

enum class CaptureLevel : std::uint8_t {
  kOff,
  kLight,  ///< Operations, ranges and counters, but no GPU work or CUDA calls.
  kFull,
};

/// A process with no such row was captured in full throughout.
struct CaptureChange {
  LocalTime time;
  CaptureLevel level = CaptureLevel::kFull;
};

/// One round trip from this process's clock to an aggregator's.
struct ClockProbe {
  LocalTime start;
  LocalTime end;
  StringId peer_clock;
  Nanos peer_received_ns = 0;  ///< On the peer's clock.
  Nanos peer_replied_ns = 0;
};

/// One rank's figures for one iteration, which outlive the iteration's events. A figure that was
/// not measured is kUnknown. In a history's rows, one with no rank describes the iteration as a
/// whole.
struct IterationSummary {
  LocalTime start;  ///< On the rank's clock.
  LocalTime end;
  StringId name;
  Rank rank;
  DeviceIndex device = kUnknown;
  Nanos compute_ns = kUnknown;
  Nanos comm_ns = kUnknown;
  Nanos overlap_ns = kUnknown;
  Nanos exposed_memory_ns = kUnknown;
  Nanos transfer_ns = kUnknown;
  Nanos wait_ns = kUnknown;
  Nanos mpi_ns = kUnknown;

  // Only in a history's rows. Earlier releases stored the rest as facts.
  std::int32_t iteration = kUnknown;
  Nanos hidden_transfer_ns = 0;  ///< The part that compute overlaps.
  Nanos hidden_wait_ns = 0;
  Nanos bubble_ns = 0;
  Nanos host_lead_ns = 0;  ///< From the end of the host's iteration to `end`.
  /// From its first call to the end of the host's iteration, if it was found by its calls.
  Nanos calling_ns = kUnknown;
  bool is_partial = false;
  std::int64_t allocated_bytes = kUnknown;  ///< Of the GPU's memory, at the iteration's end.
  std::int64_t peak_bytes = kUnknown;
  std::int64_t reserved_bytes = kUnknown;
};

}  // namespace dprof
