// Records that say which phase, module and operator a thread is in, and what memory is held there.
// Texts are separated by zero bytes.
#pragma once

#include "collector/ring/layout.h"

namespace dprof::ring {

/// A module or an operator was entered. Tail: the module, the operator and its inputs' shapes.
struct ScopeOpenedRecord {
  static constexpr std::uint16_t kType = record_type(Family::kOrigin, 0);
  std::int64_t time;
  std::uint64_t id;
  std::int64_t sequence;  ///< Autograd's, or -1.
};

struct ScopeClosedRecord {
  static constexpr std::uint16_t kType = record_type(Family::kOrigin, 1);
  static constexpr std::uint64_t kAll = 0;  ///< On every thread: scopes are no longer recorded.
  std::int64_t time;
  std::uint64_t id;
};

/// A phase of a step began. Tail: its name, and for a forward pass the model and its inputs'
/// shapes.
struct PhaseRecord {
  static constexpr std::uint16_t kType = record_type(Family::kOrigin, 2);
  std::int64_t time;
  bool evaluating;
};

/// Allocated memory is at its highest since the device's last MemoryReadingRecord. Written only
/// while scopes are recorded.
struct MemoryPeakRecord {
  static constexpr std::uint16_t kType = record_type(Family::kOrigin, 3);
  std::int64_t time;
  std::int64_t bytes;
  std::int64_t device;
};

/// The fields of a MemoryReading. Tail: its phase, its holders and its stack.
struct MemoryReadingRecord {
  static constexpr std::uint16_t kType = record_type(Family::kOrigin, 4);
  std::int64_t time;
  std::int64_t allocated_bytes;
  std::int64_t reserved_bytes;
  std::int64_t peak_bytes;
  std::int64_t highest_bytes;
  std::int64_t capacity_bytes;
  std::int64_t requested_bytes;
  std::int64_t device;
};

}  // namespace dprof::ring
