// The records of the MPI interposer, which are also used for Gloo. All but the first map to one row
// of the event model.
#pragma once

#include "collector/ring/layout.h"

namespace dprof::ring {

/// The numbers are those of Function.
enum class MpiFunction : std::uint8_t {
  kAllReduce = 1,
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
};

/// A call that may block has begun. Tail: its name.
struct MpiEnterRecord {
  static constexpr std::uint16_t kType = record_type(Family::kMpi, 0);
  std::int64_t time;
};

/// Tail: its name.
struct MpiCallRecord {
  static constexpr std::uint16_t kType = record_type(Family::kMpi, 1);
  std::int64_t start;
  std::int64_t end;
  std::uint64_t id;
};

/// In these two, -1 stands for what is not known.
struct MpiOperationRecord {
  static constexpr std::uint16_t kType = record_type(Family::kMpi, 2);
  std::int64_t time = 0;
  std::uint64_t id = 0;
  std::uint64_t call = 0;
  std::uint64_t communicator = 0;
  std::int64_t sequence = -1;
  std::int64_t ordinal = -1;
  std::int64_t bytes = -1;
  std::int32_t peer = -1;
  std::int32_t tag = 0;
  MpiFunction function = MpiFunction::kBarrier;
  bool uneven = false;
  bool is_gloo = false;
};
static_assert(sizeof(MpiOperationRecord) == 72);

struct MpiCompletionRecord {
  static constexpr std::uint16_t kType = record_type(Family::kMpi, 3);
  std::int64_t time = 0;
  std::uint64_t operation = 0;
  std::uint64_t call = 0;
  std::int64_t sequence = -1;
  std::int64_t bytes = -1;
  std::int32_t peer = -1;
  std::int32_t tag = -1;
  bool is_ambiguous = false;  ///< A receive that may be paired with the wrong send, or with none.
};

/// Tail: its name.
struct MpiCommunicatorRecord {
  static constexpr std::uint16_t kType = record_type(Family::kMpi, 4);
  std::uint64_t id;
  std::int32_t size;
  std::int32_t position;
  bool is_gloo = false;
};

/// Tail: the world ranks of successive members, as 32-bit integers.
struct MpiMembersRecord {
  static constexpr std::uint16_t kType = record_type(Family::kMpi, 5);
  std::uint64_t communicator;
  std::int64_t first_position;
};

}  // namespace dprof::ring
