// The least that any CUPTI tracer costs: an injection that asks for kernel records and throws them
// away.

#include <cupti.h>

#include <cstdint>
#include <cstdlib>

namespace {

constexpr std::size_t kBareBufferBytes = std::size_t{8} << 20;

void lend(std::uint8_t** bytes, std::size_t* size, std::size_t* max_records) {
  *bytes = static_cast<std::uint8_t*>(std::malloc(kBareBufferBytes));
  *size = kBareBufferBytes;
  *max_records = 0;
}

void discard(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* bytes,
             std::size_t /*size*/, std::size_t /*filled*/) {
  std::free(bytes);
}

}  // namespace

extern "C" int InitializeInjection() {
  if (cuptiActivityRegisterCallbacks(lend, discard) != CUPTI_SUCCESS ||
      cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) != CUPTI_SUCCESS) {
    std::abort();
  }
  return 1;
}
