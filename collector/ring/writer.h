// One thread's end of the shared memory. It takes no lock, allocates nothing and never waits.
#pragma once

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "collector/ring/layout.h"

namespace dprof::ring {

/// Belongs to one thread, and needs neither a constructor nor a destructor to run.
class Writer {
 public:
  /// False if the pool is full. A tail that would exceed kMaxRecordBytes is cut.
  [[gnu::always_inline]] bool write(Shared& shared, std::uint16_t type, std::string_view fixed,
                                    std::string_view tail, Weight weight) {
    tail = {tail.data(), std::min(tail.size(), kMaxRecordBytes - fixed.size())};
    const std::size_t bytes = fixed.size() + tail.size();
    const std::size_t end = weight == Weight::kFact ? fact_end_ : event_end_;
    if (filled_ + record_span(bytes) > end && !claim(shared, weight)) [[unlikely]] {
      if (weight != Weight::kDetail) {
        shared.lost_events.fetch_add(1, std::memory_order_relaxed);
      }
      return false;
    }
    char* at = &block_->data[filled_];
    // The wrapper read this memory last, so it lies in another core's cache.
    __builtin_prefetch(at + kPrefetchBytes, 1);
    const RecordHeader header{.type = type, .bytes = static_cast<std::uint32_t>(bytes)};
    std::memcpy(at, &header, sizeof(header));
    std::memcpy(at + sizeof(header), fixed.data(), fixed.size());
    if (!tail.empty()) {
      std::memcpy(at + sizeof(header) + fixed.size(), tail.data(), tail.size());
    }
    filled_ += record_span(bytes);
    block_->filled.store(filled_, std::memory_order_release);
    return true;
  }

  /// Hands the current block over for good, as a thread does when it ends.
  void seal() {
    if (block_ != nullptr) {
      block_->filled.store(filled_ | Block::kSealed, std::memory_order_release);
    }
    *this = Writer();
  }

 private:
  static constexpr std::size_t kPrefetchBytes = 512;

  [[gnu::noinline]] bool claim(Shared& shared, Weight weight) {
    const std::size_t words = (weight == Weight::kFact ? kBlocks : kEventBlocks) / kBlocksPerWord;
    for (std::size_t word = 0; word < words; ++word) {
      std::uint64_t taken = shared.claimed[word].load(std::memory_order_relaxed);
      while (~taken != 0) {
        const int bit = std::countr_one(taken);
        if (shared.claimed[word].compare_exchange_weak(taken, taken | std::uint64_t{1} << bit,
                                                       std::memory_order_acquire)) {
          open(shared, word * kBlocksPerWord + bit);
          return true;
        }
      }
    }
    return false;
  }

  void open(Shared& shared, std::size_t index) {
    seal();
    block_ = &shared.blocks[index];
    event_end_ = index < kEventBlocks ? Block::kDataBytes : 0;
    fact_end_ = Block::kDataBytes;
    block_->thread = static_cast<std::uint32_t>(syscall(SYS_gettid));
    prctl(PR_GET_NAME, block_->thread_name.data());
    block_->filled.store(0, std::memory_order_relaxed);
    block_->serial.store(shared.claims.fetch_add(1) + 1, std::memory_order_release);
  }

  Block* block_ = nullptr;
  std::uint32_t filled_ = 0;
  std::uint32_t event_end_ = 0;
  std::uint32_t fact_end_ = 0;
};

inline std::size_t claimed_blocks(const Shared& shared) {
  std::size_t count = 0;
  for (const auto& word : shared.claimed) {
    count += std::popcount(word.load(std::memory_order_relaxed));
  }
  return count;
}

}  // namespace dprof::ring
