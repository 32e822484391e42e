#include "launch/memory/spill_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace dprof::launch {
namespace {

/// Holds the block's size, and keeps what follows aligned.
constexpr std::size_t kHeaderBytes = 64;
/// Addresses cost nothing, and mapping them all at once lets free blocks join up.
constexpr std::size_t kLargestFile = std::size_t{1} << 40;
constexpr std::size_t kLeastGrowth = std::size_t{16} << 20;

bool is_on_disk(int descriptor) {
  struct statfs system {};
  return fstatfs(descriptor, &system) == 0 && system.f_type != TMPFS_MAGIC;
}

/// Passing a limit on file size would end the process, and one on addresses counts mappings too.
std::size_t allowed_bytes() {
  rlimit file{};
  rlimit addresses{};
  getrlimit(RLIMIT_FSIZE, &file);
  getrlimit(RLIMIT_AS, &addresses);
  return addresses.rlim_cur == RLIM_INFINITY ? std::min<rlim_t>(kLargestFile, file.rlim_cur) : 0;
}

}  // namespace

SpillFile::SpillFile(const char* folder)
    : descriptor_(open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)) {
  if (!is_on_disk(descriptor_)) {
    return;
  }
  for (std::size_t bytes = allowed_bytes(); bytes >= kLeastGrowth; bytes /= 2) {
    void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
    if (mapping != MAP_FAILED) {
      base_ = static_cast<std::byte*>(mapping);
      mapped_bytes_ = bytes;
      return;
    }
  }
}

SpillFile::~SpillFile() {
  if (is_open()) {
    munmap(base_, mapped_bytes_);
  }
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

bool SpillFile::holds(const void* block) const {
  return reinterpret_cast<std::uintptr_t>(block) - reinterpret_cast<std::uintptr_t>(base_) <
         mapped_bytes_;
}

void* SpillFile::allocate(std::size_t bytes) {
  if (bytes >= mapped_bytes_) {
    return nullptr;
  }
  const std::size_t needed = (bytes + 2 * kHeaderBytes - 1) / kHeaderBytes * kHeaderBytes;
  const std::lock_guard lock(mutex_);
  auto gap = std::ranges::find_if(free_, [&](const auto& each) { return each.second >= needed; });
  if (gap == free_.end()) {
    if (!grow(std::max(needed, kLeastGrowth))) {
      return nullptr;
    }
    gap = std::prev(free_.end());
  }
  const auto [offset, size] = *gap;
  free_.erase(gap);
  if (size > needed) {
    free_.emplace(offset + needed, size - needed);
  }
  std::memcpy(base_ + offset, &needed, sizeof needed);
  return base_ + offset + kHeaderBytes;
}

void SpillFile::release(void* block) {
  const std::size_t offset = static_cast<std::byte*>(block) - kHeaderBytes - base_;
  std::size_t bytes = 0;
  std::memcpy(&bytes, base_ + offset, sizeof bytes);
  const std::lock_guard lock(mutex_);
  add_free(offset, bytes);
}

// The space is claimed now, because a write to a mapping that finds the disk full is fatal.
bool SpillFile::grow(std::size_t bytes) {
  if (bytes > mapped_bytes_ - file_bytes_ ||
      fallocate(descriptor_, 0, static_cast<off_t>(file_bytes_), static_cast<off_t>(bytes)) != 0) {
    return false;
  }
  add_free(file_bytes_, bytes);
  file_bytes_ += bytes;
  return true;
}

void SpillFile::add_free(std::size_t offset, std::size_t bytes) {
  if (const auto after = free_.extract(offset + bytes)) {
    bytes += after.mapped();
  }
  const auto next = free_.lower_bound(offset);
  if (next != free_.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
    std::prev(next)->second += bytes;
  } else {
    free_.emplace(offset, bytes);
  }
}

}  // namespace dprof::launch
