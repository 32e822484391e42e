#include "collector/host/counter_source.h"

#include <array>

namespace dprof::collector {

std::span<const CounterSourceKind> counter_source_kinds() {
  // NVML's performance monitor refreshes every 100 ms.
  constexpr Nanos kGpuPeriod = 120 * kMillisecond;
  // The shares sum to 0.8% of a core, which leaves room for encoding the rows.
  static constexpr std::array kKinds{
      CounterSourceKind{"ethernet", true, 0.0015, 0, open_ethernet},
      CounterSourceKind{"infiniband", true, 0.0015, 0, open_infiniband},
      CounterSourceKind{"gpu_metrics", false, 0.003, kGpuPeriod, open_gpu_metrics},

      CounterSourceKind{"nvlink", false, 0.0015, 0, open_nvlink},
      CounterSourceKind{"nvswitch", false, 0.0005, kSecond, open_nvswitch},
  };
  return kKinds;
}

}  // namespace dprof::collector
