// One thread's end of the shared memory. It takes no lock, allocates nothing and never waits.
#pragma once

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>
#include <utility>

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
    if (!has_room(record_span(bytes), weight) && !find_room(shared, record_span(bytes), weight))
        [[unlikely]] {
      if (weight != Weight::kDetail) {
        shared.lost_events.fetch_add(1, std::memory_order_relaxed);
      }
      return false;
    }
    append(type, fixed, tail);
    if (borrows_) [[unlikely]] {
      put_back(shared);
    }
    return true;
  }

  /// Hands the current block over for good, as a thread does when it ends.
  void seal() {
    seal_block();
    if (keepers_ != nullptr) {
      std::exchange(keepers_, nullptr)->fetch_sub(1, std::memory_order_relaxed);
    }
  }

 private:
  static constexpr std::size_t kPrefetchBytes = 512;

  [[gnu::always_inline]] bool has_room(std::size_t bytes, Weight weight) const {
    return filled_ + bytes <= (weight == Weight::kFact ? fact_end_ : event_end_);
  }

  [[gnu::always_inline]] void append(std::uint16_t type, std::string_view fixed,
                                     std::string_view tail) {
    const std::size_t bytes = fixed.size() + tail.size();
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
  }

  [[gnu::noinline]] bool find_room(Shared& shared, std::size_t bytes, Weight weight) {
    if (keepers_ == nullptr && !borrows_) {
      choose_role(shared);
    }
    if (!borrows_) {
      return claim(shared, weight);
    }
    borrow(shared);
    if (!has_room(record_span(sizeof(own_)) + bytes, weight) && !claim(shared, weight)) {
      put_back(shared);
      return false;
    }
    if (std::exchange(block_->last_thread, own_.thread) != own_.thread) {
      append(BorrowerRecord::kType, {reinterpret_cast<const char*>(&own_), sizeof(own_)}, {});
    }
    return true;
  }

  void choose_role(Shared& shared) {
    borrows_ = shared.keepers.fetch_add(1, std::memory_order_relaxed) >= kMostKeepers;
    keepers_ = &shared.keepers;
    if (borrows_) {
      seal();
      identify();
    }
  }

  void identify() {
    own_.thread = static_cast<std::uint32_t>(syscall(SYS_gettid));
    prctl(PR_GET_NAME, own_.thread_name.data());
  }

  /// The reader goes by the blocks' serials. So a block that is older than this thread's last
  /// record is of no use to it, and is handed over.
  void borrow(Shared& shared) {
    const std::uint32_t found =
        shared.shelves[own_.thread % kShelves].block.exchange(0, std::memory_order_acquire);
    if (found == 0 || found > kBlocks) {
      return;
    }
    hold(shared, found - 1);
    filled_ = block_->filled.load(std::memory_order_relaxed);
    if (block_->serial.load(std::memory_order_relaxed) < last_serial_) {
      seal_block();
    }
  }

  /// If another thread has put a block on the shelf meanwhile, this one is handed over.
  [[gnu::noinline]] void put_back(Shared& shared) {
    if (block_ == nullptr) {
      return;
    }
    last_serial_ = block_->serial.load(std::memory_order_relaxed);
    const auto index = static_cast<std::uint32_t>(block_ - shared.blocks.data());
    if (std::uint32_t none = 0;
        shared.shelves[own_.thread % kShelves].block.compare_exchange_strong(
            none, index + 1, std::memory_order_release, std::memory_order_relaxed)) {
      block_ = nullptr;
    }
    seal_block();
  }

  void seal_block() {
    if (block_ != nullptr) {
      block_->filled.store(filled_ | Block::kSealed, std::memory_order_release);
    }
    block_ = nullptr;
    filled_ = event_end_ = fact_end_ = 0;
  }

  bool claim(Shared& shared, Weight weight) {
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

  void hold(Shared& shared, std::size_t index) {
    block_ = &shared.blocks[index];
    event_end_ = index < kEventBlocks ? Block::kDataBytes : 0;
    fact_end_ = Block::kDataBytes;
  }

  void open(Shared& shared, std::size_t index) {
    seal_block();
    hold(shared, index);
    identify();
    block_->thread = block_->last_thread = own_.thread;
    block_->thread_name = own_.thread_name;
    block_->filled.store(0, std::memory_order_relaxed);
    block_->serial.store(shared.claims.fetch_add(1) + 1, std::memory_order_release);
  }

  Block* block_ = nullptr;
  std::uint32_t filled_ = 0;
  std::uint32_t event_end_ = 0;
  std::uint32_t fact_end_ = 0;
  bool borrows_ = false;
  std::atomic<std::uint32_t>* keepers_ =
      nullptr;  ///< The count that it is in, if it keeps a block.
  std::uint64_t last_serial_ = 0;
  BorrowerRecord own_;
};

inline std::size_t claimed_blocks(const Shared& shared) {
  std::size_t count = 0;
  for (const auto& word : shared.claimed) {
    count += std::popcount(word.load(std::memory_order_relaxed));
  }
  return count;
}

}  // namespace dprof::ring
