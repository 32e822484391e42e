// A stand-in for libdcgm that opens no connection. Keys are "switchN.FIELD".

#include "collector/host/dcgm_interface.h"
#include "tests/host/fake_hardware.h"

namespace {

namespace dcgm = dprof::collector::dcgm;
using dprof::test::simulated;

constexpr int kVersionMismatch = -12;
constexpr int kNotWatched = -16;
constexpr int kNoConnection = -21;

bool watching = false;

}  // namespace

extern "C" {

int dcgmInit() {
  return dcgm::kOk;
}

int dcgmConnect_v2(const char* /*address*/, dcgm::ConnectParameters* parameters, dcgm::Id* handle) {
  if (parameters->version != (sizeof *parameters | 2U << 24)) {
    return kVersionMismatch;
  }
  *handle = 1;
  return simulated("switches") ? dcgm::kOk : kNoConnection;
}

int dcgmDisconnect(dcgm::Id /*handle*/) {
  return dcgm::kOk;
}

int dcgmGetEntityGroupEntities(dcgm::Id /*handle*/, int /*group*/, unsigned* entities, int* count,
                               unsigned /*flags*/) {
  *count = static_cast<int>(simulated("switches").value_or(0));
  for (int i = 0; i < *count; ++i) {
    entities[i] = i;
  }
  return dcgm::kOk;
}

int dcgmFieldGroupCreate(dcgm::Id /*handle*/, int /*count*/, const unsigned short* /*fields*/,
                         const char* /*name*/, dcgm::Id* group) {
  *group = 2;
  return dcgm::kOk;
}

int dcgmWatchFields(dcgm::Id /*handle*/, dcgm::Id entities, dcgm::Id fields, long long /*period*/,
                    double /*age*/, int /*samples*/) {
  watching = entities == dcgm::kAllSwitches && fields == 2;
  return dcgm::kOk;
}

int dcgmEntityGetLatestValues(dcgm::Id /*handle*/, int /*group*/, int entity,
                              const unsigned short* fields, unsigned count,
                              dcgm::FieldValue* values) {
  for (unsigned i = 0; i < count; ++i) {
    const auto value =
        simulated("switch" + std::to_string(entity) + "." + std::to_string(fields[i]));
    values[i].status = watching ? dcgm::kOk : kNotWatched;
    values[i].value = static_cast<std::int64_t>(value.value_or(dcgm::kBlank + 2));
  }
  return dcgm::kOk;
}

}  // extern "C"
