// The memory that a traced process shares with its wrapper: a header and a bounded pool of blocks.
//
// A thread's ring is the blocks that it has claimed, in order. It appends records to the newest,
// and the wrapper returns each to the pool once it is sealed and read. The lowest free block is
// claimed first, so a process touches only as much of the pool as its largest burst needed.
//
// Only the first threads keep a block between their records, or a thousand idle ones would hold the
// whole pool. Each later one borrows the block on its shelf for one record, and puts it back.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <ctime>

namespace dprof::ring {

/// Raised whenever this folder's layouts change. A wrapper refuses any other.
constexpr std::uint32_t kLayoutVersion = 5;

constexpr std::size_t kBlockBytes = std::size_t{64} << 10;
/// 64 MiB: several seconds of a launch-bound job, should the wrapper be held up.
constexpr std::size_t kBlocks = 1024;
constexpr std::size_t kBlocksPerWord = 64;
/// The last blocks take facts only, so that a flood of events cannot cost a communicator.
constexpr std::size_t kEventBlocks = kBlocks - kBlocksPerWord;
constexpr std::uint32_t kMostKeepers = 256;
constexpr std::size_t kShelves = 64;
constexpr std::size_t kRecordAlignment = 8;
constexpr std::size_t kMaxRecordBytes = std::size_t{16} << 10;
constexpr std::size_t kThreadNameBytes = 16;

/// The numbers are those of CaptureLevel.
enum class Level : std::uint32_t { kOff, kLight, kFull };

/// What a record's loss would mean.
enum class Weight : std::uint32_t {
  kEvent,   ///< One lost event.
  kDetail,  ///< Nothing, or an event that is counted through another of its records.
  kFact,    ///< Later events could not be understood. It may use the reserved blocks.
};

/// The high byte of a record's type, which selects its decoder.
enum class Family : std::uint8_t { kProcess, kNvtx, kCuda, kNccl, kMpi, kOrigin };

constexpr std::uint16_t record_type(Family family, std::uint8_t number) {
  return static_cast<std::uint16_t>(static_cast<unsigned>(family) << 8 | number);
}

/// Precedes a record's fixed part and its tail, such as a name. The next record is aligned.
struct RecordHeader {
  std::uint16_t type;
  std::uint16_t unused;
  std::uint32_t bytes;  ///< Without this header and the padding.
};
static_assert(sizeof(RecordHeader) == kRecordAlignment);

constexpr std::size_t record_span(std::size_t bytes) {
  return sizeof(RecordHeader) +
         (bytes + kRecordAlignment - 1) / kRecordAlignment * kRecordAlignment;
}

/// The records that follow in this block are another thread's. The reader does not pass it on.
struct BorrowerRecord {
  static constexpr std::uint16_t kType = 0xffff;

  std::uint32_t thread = 0;
  std::array<char, kThreadNameBytes> thread_name{};
};

struct Block {
  static constexpr std::size_t kHeaderBytes = 64;
  static constexpr std::size_t kDataBytes = kBlockBytes - kHeaderBytes;
  static constexpr std::uint32_t kSealed = 1U << 31;

  std::atomic<std::uint64_t> serial;  ///< Counts claims from 1. Stored last; 0 while it is free.
  std::atomic<std::uint32_t> filled;  ///< Published bytes, with kSealed once no more will come.
  std::uint32_t thread;
  std::array<char, kThreadNameBytes> thread_name;
  std::uint32_t last_thread;  ///< That wrote to it. Only writers look at this.
  alignas(kHeaderBytes) std::array<char, kDataBytes> data;
};
static_assert(sizeof(Block) == kBlockBytes);

constexpr std::int64_t kGpuOff = -1;

/// Where the wrapper finds the stack of one of Python's threads.
struct PythonThread {
  std::uint64_t state = 0;      ///< The address of its PyThreadState; 0 if there is no such thread.
  std::uint64_t handle = 0;     ///< Its pthread_t, which the state holds for as long as it lives.
  std::uint64_t code_type = 0;  ///< The address of PyCode_Type.
  std::uint32_t id = 0;
  std::uint32_t version = 0;  ///< 312 for CPython 3.12; 0 for a build whose objects differ.
};

/// The main thread, and the one that runs the steps if that is another.
using PythonThreads = std::array<PythonThread, 2>;

/// All zeros is its valid empty state.
struct Shared {
  /// Written by the wrapper. The process's own thread sleeps on it as a futex.
  alignas(64) std::atomic<Level> level;
  /// Since when GPU work is recorded: 0 if none has been missed, or kGpuOff.
  std::atomic<std::int64_t> gpu_since;
  std::atomic<bool> exited;      ///< The process ran its exit handlers.
  PythonThreads python_threads;  ///< A torn copy does no harm: no address in it is trusted.
  alignas(64) std::atomic<std::uint64_t> lost_events;
  alignas(64) std::atomic<std::uint64_t> claims;
  std::array<std::atomic<std::uint64_t>, kBlocks / kBlocksPerWord> claimed;  ///< A bit a block.
  std::atomic<std::uint32_t> keepers;  ///< Threads that keep a block.
  struct alignas(64) Shelf {
    std::atomic<std::uint32_t>
        block;  ///< Its index plus 1; 0 while there is none or it is borrowed.
  };
  std::array<Shelf, kShelves> shelves;
  alignas(4096) std::array<Block, kBlocks> blocks;
};
static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

/// Has the process's own thread look at the level, and flush CUPTI, now.
inline void wake(Shared& shared) {
  syscall(SYS_futex, &shared.level, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

/// The clock of every record.
inline std::int64_t now_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_RAW, &time);
  return time.tv_sec * std::int64_t{1'000'000'000} + time.tv_nsec;
}

}  // namespace dprof::ring
