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
  /// gets a thread's id and name at the start of each of its blocks.
  template <class OnThread, class OnRecord>
  void read(OnThread on_thread, OnRecord on_record) {
    for (const auto& [serial, index] : blocks_in_order()) {
      Block& block = shared_->blocks[index];
      const std::uint32_t filled = block.filled.load(std::memory_order_acquire);
      const std::size_t end = std::min<std::size_t>(filled & ~Block::kSealed, Block::kDataBytes);
      if (consumed_[index] == 0 && end > 0) {
        on_thread(block.thread, text_of(block.thread_name));
      }
      read_block(block, consumed_[index], end, on_record);
      consumed_[index] = end;
      if ((filled & Block::kSealed) != 0) {
        release(index);
      }
    }
  }

  /// How often the rest of a block was skipped since the last call, because it made no sense.
  std::size_t take_damage() { return std::exchange(damage_, 0); }

 private:
  std::vector<std::pair<std::uint64_t, std::size_t>> blocks_in_order() const {
    // A block claimed during the scan is left out: the scan may have missed its predecessor.
    const std::uint64_t newest = shared_->claims.load();
    std::vector<std::pair<std::uint64_t, std::size_t>> blocks;
    for (std::size_t word = 0; word < shared_->claimed.size(); ++word) {
      for (std::uint64_t bits = shared_->claimed[word].load(); bits != 0; bits &= bits - 1) {
        const std::size_t index = word * kBlocksPerWord + std::countr_zero(bits);
        const std::uint64_t serial = shared_->blocks[index].serial.load(std::memory_order_acquire);
        if (serial != 0 && serial <= newest) {
          blocks.emplace_back(serial, index);
        }
      }
    }
    std::sort(blocks.begin(), blocks.end());
    return blocks;
  }

  template <class OnRecord>
  void read_block(const Block& block, std::size_t at, std::size_t end, OnRecord& on_record) {
    while (at + sizeof(RecordHeader) <= end) {
      RecordHeader header{};
      std::memcpy(&header, &block.data[at], sizeof(header));
      if (at + record_span(header.bytes) > end) {
        ++damage_;
        return;
      }
      const char* bytes = block.data.data() + at + sizeof(header);
      on_record(Record{header.type, block.thread, {bytes, header.bytes}});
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
  std::size_t damage_ = 0;
};

}  // namespace dprof::ring
