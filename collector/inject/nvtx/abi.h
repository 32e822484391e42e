// The part of NVTX 3's injection interface that dprof uses, so that it builds without the CUDA
// toolkit. A test compares it with the real headers wherever they exist.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dprof::inject::nvtx {

constexpr std::uint32_t kCallbacksTable = 1;

enum Module : int { kCore = 1, kCore2 = 5 };

enum CoreSlot : unsigned {
  kMarkEx = 1,
  kMarkA,
  kMarkW,
  kRangeStartEx,
  kRangeStartA,
  kRangeStartW,
  kRangeEnd,
  kRangePushEx,
  kRangePushA,
  kRangePushW,
  kRangePop,
  kNameOsThreadA = 14,
  kNameOsThreadW,
};

enum Core2Slot : unsigned {
  kDomainMarkEx = 1,
  kDomainRangeStartEx,
  kDomainRangeEnd,
  kDomainRangePushEx,
  kDomainRangePop,
  kDomainRegisterStringA = 10,
  kDomainRegisterStringW,
  kDomainCreateA,
  kDomainCreateW,
};

constexpr std::uint16_t kPayloadModule = 2;

enum PayloadSlot : unsigned {
  kMarkPayload = 2,
  kRangePushPayload,
  kRangePopPayload,
  kRangeStartPayload,
  kRangeEndPayload,
  kDomainIsEnabled,
};

enum MessageType : std::int32_t { kAscii = 1, kWide = 2, kRegistered = 3 };

struct EventAttributes {
  std::uint16_t version;
  std::uint16_t size;
  std::uint32_t category;
  std::int32_t color_type;
  std::uint32_t color;
  std::int32_t payload_type;
  std::int32_t reserved;
  std::uint64_t payload;
  MessageType message_type;
  const void* message;
};

using Function = void (*)();
using GetExportTable = const void* (*)(std::uint32_t id);

struct CallbacksTable {
  std::size_t size;
  int (*get_functions)(Module module, Function*** slots, unsigned* last_slot);
};

struct ExtensionSegment {
  std::size_t id;
  std::size_t slot_count;
  std::intptr_t* slots;
};

struct ExtensionModule {
  std::uint16_t nvtx_version;
  std::uint16_t size;
  std::uint16_t id;
  std::uint16_t compatibility;
  std::size_t segment_count;
  ExtensionSegment* segments;
};

}  // namespace dprof::inject::nvtx
