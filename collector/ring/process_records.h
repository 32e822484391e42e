// Records that any injected code may write, and those of NVTX. Texts follow a record as its tail,
// separated by zero bytes. Times are those of `now_ns`.
#pragma once

#include "collector/ring/layout.h"

namespace dprof::ring {

/// Tail: the source's name, then why it is unavailable.
struct SourceRecord {
  static constexpr std::uint16_t kType = record_type(Family::kProcess, 0);
  bool available;
};

/// Tail: the quality counter's name, then a sentence for the user.
struct CountRecord {
  static constexpr std::uint16_t kType = record_type(Family::kProcess, 1);
  std::int64_t count;
};

/// The numbers are those of RangeKind.
enum class RangeClass : std::uint32_t { kAnnotation = 3, kGarbageCollection = 6, kOsCall = 7 };

/// A finished range. Tail: its name, then its domain.
struct RangeRecord {
  static constexpr std::uint16_t kType = record_type(Family::kProcess, 2);
  std::int64_t start;
  std::int64_t end;
  RangeClass kind;
};

/// Tail: the LauncherVariables once more, since a worker may set its rank after its first event.
struct VariablesRecord {
  static constexpr std::uint16_t kType = record_type(Family::kProcess, 3);
};

enum class NvtxShape : std::uint32_t { kPushed, kStarted, kMark };

/// Tail: the domain's name, and directly after it the range's.
struct NvtxBeginRecord {
  static constexpr std::uint16_t kType = record_type(Family::kNvtx, 0);
  std::int64_t time;
  std::uint64_t id;     ///< Unique on its thread if pushed, and in the process if started.
  std::uint16_t depth;  ///< Of a pushed range, within its thread and domain.
  std::uint16_t domain_bytes;
  NvtxShape shape;
};
static_assert(sizeof(NvtxBeginRecord) == 24);

struct NvtxPopRecord {
  static constexpr std::uint16_t kType = record_type(Family::kNvtx, 1);
  std::int64_t time;
  std::uint64_t id;
};

struct NvtxEndRecord {
  static constexpr std::uint16_t kType = record_type(Family::kNvtx, 2);
  std::int64_t time;
  std::uint64_t id;
};

/// Tail: the name.
struct ThreadNameRecord {
  static constexpr std::uint16_t kType = record_type(Family::kProcess, 4);
  std::uint32_t thread;
};

}  // namespace dprof::ring
