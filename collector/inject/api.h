// What libdprof.so offers to the other injected libraries, which link it so that a process is one
// stream whichever of them load. Every function is safe on any thread, after fork, during exit and
// without a wrapper. None blocks or changes errno. A re-entrant write is dropped and counted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "collector/ring/handshake.h"
#include "collector/ring/process_records.h"

#define DPROF_EXPORT extern "C" [[gnu::visibility("default")]]

/// The capture level, or kOff if `source` is not traced. The first call for a traced source
/// attaches the process to its wrapper, as does a forked child's, which is a stream of its own.
DPROF_EXPORT dprof::ring::Level dprof_level(dprof::ring::Source source) noexcept;

/// Appends a record to this thread's ring, whatever the level. False if it was dropped.
DPROF_EXPORT bool dprof_write(std::uint16_t type, const void* fixed, std::size_t fixed_bytes,
                              const void* tail, std::size_t tail_bytes,
                              dprof::ring::Weight weight) noexcept;

/// Writes a finished range of this thread, whatever the level. Times are those of `ring::now_ns`.
DPROF_EXPORT void dprof_range(dprof::ring::RangeClass kind, const char* name, const char* domain,
                              std::int64_t start, std::int64_t end) noexcept;

/// Adds to a quality counter. `detail` may be "".
DPROF_EXPORT void dprof_count(const char* counter, std::int64_t count, const char* detail) noexcept;

/// Says whether a source is collected. A null `reason` means that it is.
DPROF_EXPORT void dprof_source(const char* source, const char* reason) noexcept;

/// Sets one of `ring::PythonThreads`, and clears those after it. This does not attach the process.
DPROF_EXPORT void dprof_python_thread(std::size_t index,
                                      const dprof::ring::PythonThread* thread) noexcept;

namespace dprof::inject {

/// `dprof_write` for a record struct with a `kType`.
template <class Record>
bool write_record(const Record& record, ring::Weight weight = ring::Weight::kEvent,
                  std::string_view tail = {}) {
  static_assert(std::is_trivially_copyable_v<Record>);
  return dprof_write(Record::kType, &record, sizeof(record), tail.data(), tail.size(), weight);
}

}  // namespace dprof::inject
