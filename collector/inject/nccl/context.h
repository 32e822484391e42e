// One GPU's end of a communicator, with the counters that number its operations. They count at
// every capture level and before a ring can drop, so that all members always agree.
#pragma once

#include <atomic>
#include <cstdint>

#include "collector/ring/nccl_records.h"

namespace dprof::inject::nccl {

/// NCCL allows one thread at a time to use a communicator, but may plan on another.
class Context {
 public:
  /// Null when no more fit. `size` is -1 where NCCL does not tell it.
  static Context* open(int size) noexcept;
  /// Null unless `token` is that of an open context. It is never dereferenced.
  static Context* find(const void* token) noexcept;
  void close() noexcept;

  /// What NCCL holds, and what names the context in records.
  std::uint64_t token() const { return token_.load(std::memory_order_relaxed); }

  /// Writes the communicator's record, the first time only.
  void announce(std::uint64_t id, const char* name, int position) noexcept;

  std::int64_t next_ordinal() { return take(ordinal_); }
  std::int64_t next_sequence(ring::NcclFunction function, bool captured) {
    return take(sequences_[captured ? 1 : 0][static_cast<std::size_t>(function)]);
  }
  /// Of an eager send or receive. -1 for a peer outside the communicator.
  std::int64_t next_message(int peer, bool is_send) {
    const bool known = peer >= 0 && peer < peers_;
    return known ? take(messages_[2 * peer + (is_send ? 1 : 0)]) : -1;
  }

 private:
  static std::int64_t take(std::int64_t& counter) {
    return __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED);
  }

  std::atomic<std::uint64_t> token_{0};
  std::atomic<bool> announced_{false};
  int size_ = 0;
  int device_ = 0;
  int peers_ = 0;
  std::int64_t* messages_ = nullptr;
  std::int64_t ordinal_ = 0;
  std::array<std::array<std::int64_t, ring::kNcclFunctionNames.size()>, 2> sequences_{};
};

}  // namespace dprof::inject::nccl
