// The event handles that NCCL is given. They are numbers and point at nothing, because NCCL uses
// them after their event's end, again at each replay of a graph, and from other processes.
#pragma once

#include <atomic>
#include <cstdint>

namespace dprof::inject::nccl {

enum class HandleKind : std::uint8_t { kNone, kGroup, kCall, kLaunch, kPlan, kProxyOp, kProxyStep };

struct Handle {
  HandleKind kind = HandleKind::kNone;
  bool captured = false;
  std::uint64_t id = 0;

  static Handle fresh(HandleKind kind, bool captured = false) {
    static constinit std::atomic<std::uint64_t> issued{0};
    return {kind, captured, issued.fetch_add(1, std::memory_order_relaxed) + 1};
  }

  static Handle from(const void* pointer) {
    const auto bits = reinterpret_cast<std::uintptr_t>(pointer);
    if (bits >> kMarkShift != kMark) {
      return {};
    }
    return {static_cast<HandleKind>(bits & kKindMask), (bits & kCapturedBit) != 0,
            (bits ^ kMark << kMarkShift) >> kIdShift};
  }

  void* pointer() const {
    if (kind == HandleKind::kNone) {
      return nullptr;
    }
    return reinterpret_cast<void*>(kMark << kMarkShift | id << kIdShift |
                                   (captured ? kCapturedBit : 0) |
                                   static_cast<std::uintptr_t>(kind));
  }

 private:
  /// No address has this top byte, so a stray pointer is not mistaken for a handle.
  static constexpr std::uintptr_t kMark = 0xd9;
  static constexpr int kMarkShift = 56;
  static constexpr int kIdShift = 4;
  static constexpr std::uintptr_t kCapturedBit = 8;
  static constexpr std::uintptr_t kKindMask = 7;
};

}  // namespace dprof::inject::nccl
