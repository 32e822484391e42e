// The records of CUDA calls and of GPU work. Enumerations that come from CUPTI are translated in
// the process, so the wrapper needs no CUDA header.
#pragma once

#include "collector/ring/layout.h"

namespace dprof::ring {

/// Tracing began. No GPU work can be older.
struct CudaStartRecord {
  static constexpr std::uint16_t kType = record_type(Family::kCuda, 0);
  std::int64_t time;
};

/// Calls are no longer seen.
struct CallsOffRecord {
  static constexpr std::uint16_t kType = record_type(Family::kCuda, 10);
  std::int64_t time;
};

/// Tail: the name of a driver function.
struct CallNameRecord {
  static constexpr std::uint16_t kType = record_type(Family::kCuda, 1);
  std::uint32_t function;
};

/// A call that can block has begun. Its CallRecord follows on the same thread.
struct CallEnteredRecord {
  static constexpr std::uint16_t kType = record_type(Family::kCuda, 2);
  std::int64_t time;
  std::uint32_t function;
};

/// Tail: return addresses, if backtraces are on.
struct CallRecord {
  static constexpr std::uint16_t kType = record_type(Family::kCuda, 3);
  std::int64_t start;
  std::int64_t end;
  std::uint32_t function;
  std::uint32_t correlation;
};
static_assert(sizeof(CallRecord) == 24);

/// The first five numbers are those of SyncKind.
enum class StreamAction : std::uint32_t {
  kEventRecord,
  kStreamWaitEvent,
  kEventSync,
  kStreamSync,
  kDeviceSync,
  kBeginCapture,
  kEndCapture,
};

struct StreamRecord {
  static constexpr std::uint16_t kType = record_type(Family::kCuda, 4);
  std::int64_t time;
  std::uint64_t event;
  std::uint32_t correlation;
  std::uint32_t stream;
  std::int32_t device;
  StreamAction action;
};

/// Tail: a mangled name. It precedes its kernels on their thread.
struct KernelNameRecord {
  static constexpr std::uint16_t kType = record_type(Family::kCuda, 5);
  std::uint32_t name;
};

/// When and where the GPU ran something. The times are CUPTI's, unchecked.
struct GpuSpan {
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t graph_node;
  std::uint32_t device;
  std::uint32_t stream;
  std::uint32_t correlation;
};

struct KernelRecord {
  static constexpr std::uint16_t kType = record_type(Family::kCuda, 6);
  GpuSpan span;
  std::uint32_t name;
  std::array<std::int32_t, 3> grid;
  std::array<std::int32_t, 3> block;
  std::uint32_t registers;
  std::int32_t static_shared_bytes;
  std::int32_t dynamic_shared_bytes;
};
static_assert(sizeof(KernelRecord) == 80);

/// The numbers are those of MemoryOpKind and MemoryKind.
enum class Direction : std::uint8_t { kOther, kToDevice, kToHost, kOnDevice, kOnHost, kPeer, kSet };
enum class Memory : std::uint8_t { kUnknown, kPageable, kPinned, kDevice, kArray, kManaged };

struct MemoryRecord {
  static constexpr std::uint16_t kType = record_type(Family::kCuda, 7);
  GpuSpan span;
  std::uint64_t bytes;
  Direction direction;
  Memory source;
  Memory destination;
};

/// A whole launch of a graph, when its nodes are not traced.
struct WholeGraphRecord {
  static constexpr std::uint16_t kType = record_type(Family::kCuda, 8);
  GpuSpan span;
};

struct DeviceRecord {
  static constexpr std::uint16_t kType = record_type(Family::kCuda, 9);
  std::array<char, 96> name;
  std::array<char, 16> pci_bus;
  std::array<std::uint8_t, 16> uuid;
  std::int64_t memory_bytes;
  std::int32_t index;
  std::uint32_t memory_clock_khz;
  std::uint32_t memory_bus_bits;
  std::uint32_t compute_major;
  std::uint32_t compute_minor;
  std::uint32_t multiprocessors;
  std::uint32_t warp_size;
  std::uint32_t threads_per_multiprocessor;
  std::uint32_t blocks_per_multiprocessor;
  std::uint32_t registers_per_multiprocessor;
  std::uint32_t shared_bytes_per_multiprocessor;
  std::uint32_t is_under_mps;
};

}  // namespace dprof::ring
