#include "collector/host/remote_memory.h"

#include <fmt/format.h>
#include <sys/uio.h>

#include <cerrno>
#include <vector>

#include "collector/host/unavailable.h"

namespace dprof::collector {

bool RemoteMemory::copy(std::span<const std::uint64_t> addresses, std::span<char> into) const {
  std::vector<iovec> remote;
  for (const std::uint64_t address : addresses) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's.
    remote.push_back({reinterpret_cast<void*>(address), into.size() / addresses.size()});
  }
  const iovec local{into.data(), into.size()};
  const ssize_t copied = process_vm_readv(pid_, &local, 1, remote.data(), remote.size(), 0);
  if (copied < 0 && (errno == EPERM || errno == ENOSYS)) {
    throw Unavailable(fmt::format("the job's memory cannot be read: {}", std::strerror(errno)),
                      "kernel.yama.ptrace_scope must be 0 or 1, and a container must allow "
                      "process_vm_readv");
  }
  return copied == std::ssize(into);
}

std::optional<std::string> RemoteMemory::read(std::uint64_t address, std::size_t bytes) const {
  return gather({&address, 1}, bytes);
}

std::optional<std::string> RemoteMemory::gather(std::span<const std::uint64_t> addresses,
                                                std::size_t bytes) const {
  std::string text(addresses.size() * bytes, '\0');
  return copy(addresses, text) ? std::optional(std::move(text)) : std::nullopt;
}

const char* RemoteMemory::find(std::uint64_t address) {
  const std::uint64_t first = address - address % kPageBytes;
  for (std::size_t index = used_pages_; index-- > 0;) {
    if (pages_[index].address == first) {
      return &pages_[index].bytes[address - first];
    }
  }
  Page& page = used_pages_ < pages_.size() ? pages_[used_pages_] : pages_.emplace_back();
  if (!copy({&first, 1}, page.bytes)) {
    return nullptr;
  }
  page.address = first;
  ++used_pages_;
  return &page.bytes[address - first];
}

}  // namespace dprof::collector
