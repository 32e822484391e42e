// Memory that lives in an unnamed file, so that the kernel may write it out instead of running out.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>

namespace dprof::launch {

/// Freed blocks are used again, since touching a new page of a file is slow. Thread-safe.
class SpillFile {
 public:
  /// If no file can be made there, or the folder is itself in memory, it never has room.
  explicit SpillFile(const char* folder);
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  bool is_open() const { return base_ != nullptr; }
  bool holds(const void* block) const;
  /// Null if the disk has no room.
  void* allocate(std::size_t bytes);
  void release(void* block);

 private:
  bool grow(std::size_t bytes);
  void add_free(std::size_t offset, std::size_t bytes);

  int descriptor_ = -1;
  std::byte* base_ = nullptr;
  std::size_t mapped_bytes_ = 0;
  std::size_t file_bytes_ = 0;
  std::mutex mutex_;
  std::map<std::size_t, std::size_t> free_;  ///< Sizes by offset. No two touch.
};

}  // namespace dprof::launch
