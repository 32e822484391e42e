// The part of DCGM's client interface that dprof uses, as in dcgm_agent.h and dcgm_structs.h of
// releases 3 and 4.
#pragma once

#include <array>
#include <cstdint>

#include "collector/host/shared_library.h"

namespace dprof::collector::dcgm {

using Id = std::uintptr_t;  ///< Of a connection, a group or a field group.

constexpr int kOk = 0;
constexpr int kSwitchEntity = 3;
constexpr Id kAllSwitches = 0x7ffffffe;
constexpr int kMostSwitches = 12;
/// This value and those above it stand for "not known", "not supported" and the like.
constexpr std::int64_t kBlank = 0x7ffffffffffffff0;

constexpr unsigned short kFieldLinkReplays = 784;
constexpr unsigned short kFieldLinkRecoveries = 785;
constexpr unsigned short kFieldSwitchTx = 861;
constexpr unsigned short kFieldSwitchRx = 862;

struct ConnectParameters {
  unsigned version = 16 | (2U << 24);  ///< The size, and the version in the top byte.
  unsigned persist_after_disconnect = 0;
  unsigned timeout_ms = 0;
  unsigned address_is_unix_socket = 0;
};

struct FieldValue {
  unsigned version;
  unsigned short field;
  unsigned short type;
  int status;
  std::int64_t timestamp_us;
  std::int64_t value;
  std::array<char, 4088> rest_of_union;
};
static_assert(sizeof(FieldValue) == 4120);

constexpr VendorFunction<> kInit{"dcgmInit"};
constexpr VendorFunction<const char*, ConnectParameters*, Id*> kConnect{"dcgmConnect_v2"};
constexpr VendorFunction<Id> kDisconnect{"dcgmDisconnect"};
constexpr VendorFunction<Id, int, unsigned*, int*, unsigned> kEntities{
    "dcgmGetEntityGroupEntities"};
constexpr VendorFunction<Id, int, const unsigned short*, const char*, Id*> kCreateFieldGroup{
    "dcgmFieldGroupCreate"};
constexpr VendorFunction<Id, Id, Id, long long, double, int> kWatch{"dcgmWatchFields"};
constexpr VendorFunction<Id, int, int, unsigned short*, unsigned, FieldValue*> kLatestValues{
    "dcgmEntityGetLatestValues"};

}  // namespace dprof::collector::dcgm
