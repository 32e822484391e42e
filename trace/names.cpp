#include "trace/names.h"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <memory>
#include <utility>

namespace dprof {
namespace {

using namespace std::string_view_literals;

bool has_part(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

template <class Enum, std::size_t Size>
std::string_view spelling(Enum value, const std::array<std::string_view, Size>& names) {
  return names.at(static_cast<std::size_t>(value));
}

/// The name with every bracketed group taken out.
std::string without_brackets(std::string_view name) {
  std::string outside;
  int depth = 0;
  for (const char letter : name) {
    if (letter == '<' || letter == '(' || letter == '[' || letter == '{') {
      depth += 1;
    } else if (letter == '>' || letter == ')' || letter == ']' || letter == '}') {
      depth = std::max(0, depth - 1);
    } else if (depth == 0) {
      outside += letter;
    }
  }
  return outside;
}

}  // namespace

CudaCallKind cuda_call_kind(std::string_view name) {
  using enum CudaCallKind;
  // The first prefix that fits decides.
  static constexpr std::pair<std::string_view, CudaCallKind> kPrefixes[] = {
      {"LaunchHostFunc", kOther},
      {"Launch", kLaunch},
      {"ModuleLaunch", kLaunch},
      {"ExtLaunch", kLaunch},
      {"ExtModuleLaunch", kLaunch},
      {"HccModuleLaunch", kLaunch},
      {"GraphLaunch", kGraphLaunch},
      {"Memcpy", kBlockingCopy},
      {"Memset", kMemset},
      {"Malloc", kAllocate},
      {"MemAlloc", kAllocate},
      {"HostAlloc", kAllocate},
      {"HostMalloc", kAllocate},
      {"MemHostAlloc", kAllocate},
      {"MemCreate", kAllocate},
      {"Free", kFree},
      {"MemFree", kFree},
      {"HostFree", kFree},
      {"MemRelease", kFree},
      {"EventRecord", kEventRecord},
      {"StreamWaitEvent", kStreamWaitEvent},
      {"EventSynchronize", kEventSync},
      {"StreamSynchronize", kStreamSync},
      {"DeviceSynchronize", kDeviceSync},
      {"ThreadSynchronize", kDeviceSync},
      {"CtxSynchronize", kDeviceSync},
  };
  for (const std::string_view api : {"cuda"sv, "cu"sv, "hip"sv}) {
    if (!name.starts_with(api)) {
      continue;
    }
    for (const auto& [prefix, kind] : kPrefixes) {
      if (name.substr(api.size()).starts_with(prefix)) {
        return kind == kBlockingCopy && has_part(name, "Async") ? kCopy : kind;
      }
    }
  }
  return kOther;
}

Function function_named(std::string_view name) {
  using enum Function;
  // A longer word comes before any word that it contains.
  static constexpr std::pair<std::string_view, Function> kWords[] = {
      {"allreduce", kAllReduce}, {"allgather", kAllGather}, {"reducescatter", kReduceScatter},
      {"alltoall", kAllToAll},   {"broadcast", kBroadcast}, {"bcast", kBroadcast},
      {"sendrecv", kSendRecv},   {"barrier", kBarrier},     {"crossdevicereduce", kAllReduce},
      {"reduce", kReduce},       {"gather", kGather},       {"scatter", kScatter},
      {"scan", kScan},           {"send", kSend},           {"recv", kRecv},
  };
  std::string letters;
  for (const char letter : name.substr(0, name.find_first_of("(<"))) {
    if (std::isalpha(static_cast<unsigned char>(letter)) != 0) {
      letters += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
  }
  for (const auto& [word, function] : kWords) {
    if (has_part(letters, word)) {
      return function;
    }
  }
  return Function::kUnknown;
}

std::string demangle(std::string_view name) {
  std::string mangled(name);
  if (!name.starts_with("_Z")) {
    return mangled;
  }
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), &std::free);
  return plain ? std::string(plain.get()) : mangled;
}

std::string short_kernel_name(std::string_view demangled) {
  std::string name = without_brackets(demangled);
  if (name.size() == demangled.size() && !has_part(name, "::") && !name.starts_with("void ")) {
    return name;
  }
  name.erase(name.find_last_not_of(' ') + 1);
  name.erase(0, name.find_last_of(": ") + 1);
  return name.empty() ? std::string(demangled) : name;
}

std::string_view to_string(Function function) {
  return spelling(function,
                  std::array{"Unknown"sv, "AllReduce"sv, "AllGather"sv, "ReduceScatter"sv,
                             "AllToAll"sv, "Broadcast"sv, "Reduce"sv, "Gather"sv, "Scatter"sv,
                             "Barrier"sv, "Scan"sv, "Send"sv, "Recv"sv, "SendRecv"sv});
}

std::string_view to_string(Library library) {
  return spelling(library, std::array{"nccl"sv, "mpi"sv, "gloo"sv});
}

std::string_view to_string(MemoryOpKind kind) {
  return spelling(
      kind, std::array{"Other"sv, "Host-to-Device"sv, "Device-to-Host"sv, "Device-to-Device"sv,
                       "Host-to-Host"sv, "Peer-to-Peer"sv, "Memset"sv});
}

std::string_view to_string(MemoryKind kind) {
  return spelling(
      kind, std::array{"unknown"sv, "pageable"sv, "pinned"sv, "device"sv, "array"sv, "managed"sv});
}

std::string_view to_string(RangeKind kind) {
  return spelling(
      kind, std::array{"nvtx"sv, "nvtx_start_end"sv, "nvtx_mark"sv, "annotation"sv, "operator"sv,
                       "python_function"sv, "garbage_collection"sv, "os_call"sv});
}

std::string_view to_string(ThreadActivity activity) {
  return spelling(activity,
                  std::array{"running"sv, "descheduled"sv, "sleeping"sv, "in I/O"sv, "stopped"sv});
}

std::string_view to_string(PortKind kind) {
  return spelling(kind, std::array{"ethernet"sv, "infiniband"sv, "roce"sv, "efa"sv, "nvlink"sv,
                                   "nvswitch"sv, "pcie"sv, "gpu"sv, "slingshot"sv});
}

}  // namespace dprof
