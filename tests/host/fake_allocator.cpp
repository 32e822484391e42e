// Stands in for libc10_cuda.so: it reports its totals to the real libc10, as that does.

#include <cstddef>
#include <cstdint>

namespace c10 {

struct Device {
  std::int8_t type;
  std::int8_t index;
};

// NOLINTNEXTLINE(readability-identifier-naming): PyTorch's name.
void reportMemoryUsageToProfiler(void* block, std::int64_t bytes, std::size_t allocated,
                                 std::size_t reserved, Device device);

}  // namespace c10

extern "C" void report_totals(std::int64_t bytes, std::size_t allocated, std::size_t reserved,
                              int device) {
  constexpr std::int8_t kCuda = 1;
  c10::reportMemoryUsageToProfiler(nullptr, bytes, allocated, reserved,
                                   {kCuda, static_cast<std::int8_t>(device)});
}
