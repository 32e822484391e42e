// How a process finds its wrapper. The wrapper puts its socket's name and its settings in the
// environment. On its first event the process connects without waiting, checks the socket's owner,
// sends one Hello with the descriptor of its shared memory, and closes both.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <string_view>

#include "collector/ring/layout.h"

namespace dprof::ring {

constexpr const char* kSocketVariable = "DPROF_SOCKET";
constexpr const char* kSettingsVariable = "DPROF_SETTINGS";

/// With backtraces on: the BacktraceThresholds, with commas between them.
constexpr const char* kBacktraceVariable = "DPROF_BACKTRACE_THRESHOLDS_NS";

enum CallClass : std::uint8_t { kKernelCall, kMemoryCall, kSyncCall, kOtherCall };
/// For each CallClass, how long a CUDA call must last for its stack to be recorded.
using BacktraceThresholds = std::array<std::int64_t, 4>;

/// Bits of Settings::sources.
enum Source : std::uint32_t {
  kCudaSource = 1,
  kNvtxSource = 2,
  kNcclSource = 4,
  kMpiSource = 8,
  kOsSource = 16,
  kPythonSource = 32,
};

enum class NcclDepth : std::uint32_t { kOperations, kProxyOps, kProxySteps };

struct Settings {
  std::uint32_t sources = kCudaSource | kNvtxSource | kNcclSource | kMpiSource | kPythonSource;
  Level level = Level::kFull;  ///< Until the wrapper has accepted the process.
  NcclDepth nccl_depth = NcclDepth::kOperations;
  bool whole_graphs = false;  ///< One interval for a CUDA graph's launch, instead of its nodes.
  bool backtraces = false;    ///< Stacks of CUDA calls.

  /// As a number for the environment: a byte for each field.
  constexpr std::uint64_t pack() const {
    return sources | static_cast<std::uint64_t>(level) << 8 |
           static_cast<std::uint64_t>(nccl_depth) << 16 | std::uint64_t{whole_graphs} << 24 |
           std::uint64_t{backtraces} << 32;
  }

  static constexpr Settings unpack(std::uint64_t number) {
    const auto byte = [number](int index) { return std::uint32_t(number >> 8 * index & 0xff); };
    return {byte(0), Level{byte(1)}, NcclDepth{byte(2)}, byte(3) != 0, byte(4) != 0};
  }
};

/// The launcher's variables, as NAME=value texts that each end in a zero byte.
using LauncherVariables = std::array<char, 8192>;

struct Hello {
  std::uint32_t version = kLayoutVersion;
  LauncherVariables variables{};
};

/// An address in the abstract namespace, which leaves nothing behind in any file system.
struct SocketAddress {
  explicit SocketAddress(std::string_view name) {
    const std::size_t bytes = name.copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
    length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + bytes);
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t length = 0;
};

/// A Hello and one descriptor, laid out for sendmsg and recvmsg.
struct HelloMessage {
  HelloMessage() = default;
  HelloMessage(const HelloMessage&) = delete;
  HelloMessage& operator=(const HelloMessage&) = delete;

  Hello hello;
  iovec part{&hello, sizeof(hello)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace dprof::ring
