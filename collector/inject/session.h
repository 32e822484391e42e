// The process's attachment to its wrapper, and each thread's ring. Nothing here has a destructor,
// since the application's threads may still record while it exits.
#pragma once

#include <atomic>
#include <cerrno>

#include "collector/inject/api.h"
#include "collector/ring/writer.h"

namespace dprof::inject {

struct ThreadRing {
  ring::Writer writer;
  bool writing = false;     ///< A signal handler may interrupt a write with one of its own.
  bool registered = false;  ///< Whether the thread's end will seal its block.
};

namespace detail {
inline constinit std::atomic<ring::Shared*> attached{nullptr};
ring::Shared* attach() noexcept;
void register_thread(ThreadRing& thread) noexcept;
}  // namespace detail

inline constinit thread_local ThreadRing this_thread_ring;

/// In a shared library, finding a thread's variable is a call, which GCC repeats at every use
/// unless it is kept from seeing where the address came from.
template <class Variable>
[[gnu::always_inline]] inline Variable& found_once(Variable& thread_variable) {
  Variable* address = &thread_variable;
  asm("" : "+r"(address));
  return *address;
}

/// With no sources if there is no wrapper.
ring::Settings settings() noexcept;

/// Attaches on first use. Null if there is no wrapper.
inline ring::Shared* shared() {
  ring::Shared* memory = detail::attached.load(std::memory_order_acquire);
  return memory != nullptr ? memory : detail::attach();
}

inline ring::Level level() {
  const ring::Shared* memory = shared();
  return memory != nullptr ? memory->level.load(std::memory_order_relaxed) : ring::Level::kOff;
}

[[gnu::always_inline]] inline bool emit_bytes(std::uint16_t type, std::string_view fixed,
                                              std::string_view tail, ring::Weight weight) {
  ring::Shared* memory = shared();
  ThreadRing& thread = found_once(this_thread_ring);
  if (memory == nullptr) {
    return false;
  }
  if (thread.writing) [[unlikely]] {
    memory->lost_events.fetch_add(weight == ring::Weight::kDetail ? 0 : 1);
    return false;
  }
  thread.writing = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (!thread.registered) [[unlikely]] {
    detail::register_thread(thread);
  }
  const bool written = thread.writer.write(*memory, type, fixed, tail, weight);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  thread.writing = false;
  return written;
}

/// `write_record`, inlined for libdprof's own use.
template <class Record>
[[gnu::always_inline]] inline bool emit(const Record& record,
                                        ring::Weight weight = ring::Weight::kEvent,
                                        std::string_view tail = {}) {
  return emit_bytes(Record::kType, {reinterpret_cast<const char*>(&record), sizeof(record)}, tail,
                    weight);
}

/// Tells the wrapper the launcher's variables as they are now.
void send_launcher_variables();

/// Copies as much of `text`, which may be null, as fits.
template <std::size_t kSize>
std::array<char, kSize> field_of(const char* text) {
  std::array<char, kSize> field{};
  if (text != nullptr) {
    std::memcpy(field.data(), text, strnlen(text, kSize));
  }
  return field;
}

}  // namespace dprof::inject
