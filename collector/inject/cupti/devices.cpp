#include "collector/inject/cupti/devices.h"

#include "collector/inject/driver.h"
#include "collector/inject/session.h"
#include "collector/ring/cuda_records.h"

namespace dprof::inject::cupti {
namespace {

constexpr int kMaxDevices = 64;
/// CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which came with CUDA 12.3. An older driver leaves the answer 0.
constexpr auto kMpsEnabled = static_cast<CUdevice_attribute>(133);

constinit std::array<std::atomic<CUcontext>, kMaxDevices> live_contexts{};
constinit std::atomic<std::uint64_t> used_devices{0};

void replace_context(CUcontext before, CUcontext after) {
  for (auto& slot : live_contexts) {
    if (CUcontext expected = before; slot.compare_exchange_strong(expected, after)) {
      return;
    }
  }
}

template <class Signature, class... Arguments>
void ask_driver(const char* name, Arguments... arguments) {
  if (auto* function = driver_function<Signature>(name)) {
    function(arguments...);
  }
}

ring::DeviceRecord describe_device(CUdevice device) {
  const auto attribute = [device](CUdevice_attribute which) {
    int value = 0;
    ask_driver<decltype(cuDeviceGetAttribute)>("cuDeviceGetAttribute", &value, which, device);
    return static_cast<std::uint32_t>(value);
  };
  ring::DeviceRecord record{
      .index = device,
      .memory_clock_khz = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
      .memory_bus_bits = attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
      .compute_major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
      .compute_minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .warp_size = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
      .threads_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
      .blocks_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
      .registers_per_multiprocessor =
          attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
      .shared_bytes_per_multiprocessor =
          attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
      .is_under_mps = attribute(kMpsEnabled)};
  std::size_t memory_bytes = 0;
  CUuuid uuid{};
  ask_driver<decltype(cuDeviceTotalMem)>("cuDeviceTotalMem_v2", &memory_bytes, device);
  ask_driver<decltype(cuDeviceGetUuid)>("cuDeviceGetUuid_v2", &uuid, device);
  ask_driver<decltype(cuDeviceGetName)>("cuDeviceGetName", record.name.data(),
                                        static_cast<int>(record.name.size()), device);
  ask_driver<decltype(cuDeviceGetPCIBusId)>("cuDeviceGetPCIBusId", record.pci_bus.data(),
                                            static_cast<int>(record.pci_bus.size()), device);
  record.memory_bytes = static_cast<std::int64_t>(memory_bytes);
  std::memcpy(record.uuid.data(), &uuid, record.uuid.size());
  return record;
}

}  // namespace

void add_context(CUcontext context) {
  replace_context(nullptr, context);
  if (const int device = device_of(context); device >= 0 && device < kMaxDevices) {
    used_devices.fetch_or(std::uint64_t{1} << device);
  }
}

void remove_context(CUcontext context) {
  replace_context(context, nullptr);
}

std::int32_t device_of(CUcontext context) {
  std::uint32_t device = 0;
  const bool known = context != nullptr && library.device_id(context, &device) == CUPTI_SUCCESS;
  return known ? static_cast<std::int32_t>(device) : -1;
}

Place place_of(CUcontext current, CUstream stream, bool per_thread) {
  std::uint32_t id = 0;
  const auto owns = [&](CUcontext context) {
    return context != nullptr &&
           library.stream_id(context, stream, per_thread ? 1 : 0, &id) == CUPTI_SUCCESS;
  };
  if (owns(current)) {
    return {device_of(current), id};
  }
  for (const auto& slot : live_contexts) {
    if (CUcontext other = slot.load(); owns(other)) {
      return {device_of(other), id};
    }
  }
  return {};
}

void describe_new_devices() {
  static constinit std::uint64_t described = 0;
  const std::uint64_t used = used_devices.load();
  for (std::uint64_t fresh = used & ~described; fresh != 0; fresh &= fresh - 1) {
    emit(describe_device(std::countr_zero(fresh)), ring::Weight::kFact);
  }
  described = used;
}

}  // namespace dprof::inject::cupti
