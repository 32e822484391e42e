// The wrapper's end of the shared memory. A faulty application can overwrite that memory, so no
// size in it is trusted.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "collector/ring/layout.h"

namespace dprof::ring {

/// Valid only while it is being visited.
struct Record {
  std::uint16_t type = 0;
  std::uint32_t thread = 0;
  std::string_view bytes;

  /// The fixed part. What a short record lacks keeps its default.
  template <class Fixed>
  Fixed as() const {
    Fixed fixed{};
    std::memcpy(&fixed, bytes.data(), std::min(bytes.size(), sizeof(fixed)));
    return fixed;
  }

  template <class Fixed>
  std::string_view tail() const {
    return bytes.substr(std::min(bytes.size(), sizeof(Fixed)));
  }
};

/// The text in a field that is either full or ends in a zero byte.
template <std::size_t kSize>
std::string_view text_of(const std::array<char, kSize>& field) {
  return {field.data(), strnlen(field.data(), kSize)};
}

class Reader {
 public:
  explicit Reader(Shared& shared) : shared_(&shared) {}

  /// Visits every record that was published before the call, each thread's in order. `on_thread`
  /// gets a thread's id and name where its records begin in a block.
  template <class OnThread, class OnRecord>
  void read(OnThread on_thread, OnRecord on_record) {
    for (const auto& [serial, index, filled] : blocks_in_order()) {
      Block& block = shared_->blocks[index];
      const std::size_t end = std::min<std::size_t>(filled & ~Block::kSealed, Block::kDataBytes);
      if (consumed_[index] == 0 && end > 0) {
        threads_[index] = block.thread;
        on_thread(block.thread, text_of(block.thread_name));
      }
      read_block(index, end, on_thread, on_record);
      consumed_[index] = end;
      if ((filled & Block::kSealed) != 0) {
        release(index);
      }
    }
  }

  /// How often the rest of a block was skipped since the last call, because it made no sense.
  std::size_t take_damage() { return std::exchange(damage_, 0); }

 private:
  struct Seen {
    std::uint64_t serial = 0;
    std::size_t index = 0;
    std::uint32_t filled = 0;
  };

  std::vector<Seen> blocks_in_order() const {
    // A block claimed during the scan is left out: the scan may have missed its predecessor.
    const std::uint64_t newest = shared_->claims.load();
    std::vector<Seen> blocks;
    for (std::size_t word = 0; word < shared_->claimed.size(); ++word) {
      for (std::uint64_t bits = shared_->claimed[word].load(); bits != 0; bits &= bits - 1) {
        const std::size_t index = word * kBlocksPerWord + std::countr_zero(bits);
        const std::uint64_t serial = shared_->blocks[index].serial.load(std::memory_order_acquire);
        if (serial != 0 && serial <= newest) {
          blocks.push_back({serial, index});
        }
      }
    }
    std::ranges::sort(blocks, {}, &Seen::serial);
    // Newest first, so that a borrower's record is never seen without its earlier ones.
    for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
      block->filled = shared_->blocks[block->index].filled.load(std::memory_order_acquire);
    }
    return blocks;
  }

  template <class OnThread, class OnRecord>
  void read_block(std::size_t index, std::size_t end, OnThread& on_thread, OnRecord& on_record) {
    const Block& block = shared_->blocks[index];
    for (std::size_t at = consumed_[index]; at + sizeof(RecordHeader) <= end;) {
      RecordHeader header{};
      std::memcpy(&header, &block.data[at], sizeof(header));
      if (at + record_span(header.bytes) > end) {
        ++damage_;
        return;
      }
      const char* bytes = block.data.data() + at + sizeof(header);
      const Record record{header.type, threads_[index], {bytes, header.bytes}};
      if (header.type == BorrowerRecord::kType) {
        const auto borrower = record.as<BorrowerRecord>();
        threads_[index] = borrower.thread;
        on_thread(borrower.thread, text_of(borrower.thread_name));
      } else {
        on_record(record);
      }
      at += record_span(header.bytes);
    }
  }

  void release(std::size_t index) {
    consumed_[index] = 0;
    shared_->blocks[index].serial.store(0, std::memory_order_relaxed);
    shared_->claimed[index / kBlocksPerWord].fetch_and(
        ~(std::uint64_t{1} << index % kBlocksPerWord), std::memory_order_release);
  }

  Shared* shared_;
  std::array<std::uint32_t, kBlocks> consumed_{};
  std::array<std::uint32_t, kBlocks> threads_{};  ///< Whose records come next.
  std::size_t damage_ = 0;
};

}  // namespace dprof::ring
