// Reads another process's memory while it runs. The process is not stopped and cannot tell.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <deque>
#include <optional>
#include <span>
#include <string>

namespace dprof::collector {

/// Each read throws Unavailable if the kernel does not permit it.
class RemoteMemory {
 public:
  explicit RemoteMemory(pid_t pid) : pid_(pid) {}

  /// Null if any of it is not mapped.
  std::optional<std::string> read(std::uint64_t address, std::size_t bytes) const;
  /// `bytes` from each address, one after the other, in one system call.
  std::optional<std::string> gather(std::span<const std::uint64_t> addresses,
                                    std::size_t bytes) const;

  /// Reads whole pages and keeps them until `forget`, so neighbouring values are of one moment.
  template <class Value = std::uint64_t>
  std::optional<Value> value(std::uint64_t address) {
    const char* bytes = address % sizeof(Value) == 0 ? find(address) : nullptr;
    if (bytes == nullptr) {
      return std::nullopt;
    }
    Value found;
    std::memcpy(&found, bytes, sizeof(Value));
    return found;
  }
  void forget() { used_pages_ = 0; }

 private:
  static constexpr std::size_t kPageBytes = 4096;

  struct Page {
    std::uint64_t address = 0;
    std::array<char, kPageBytes> bytes;
  };

  const char* find(std::uint64_t address);
  bool copy(std::span<const std::uint64_t> addresses, std::span<char> into) const;

  pid_t pid_;
  std::deque<Page> pages_;
  std::size_t used_pages_ = 0;
};

}  // namespace dprof::collector
