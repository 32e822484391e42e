#include "analysis/stats/gpu_summaries.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "trace/names.h"

namespace dprof::analysis::stats {
namespace {

const Device* find_device(const Process& process, DeviceIndex index) {
  const auto& devices = process.facts.devices;
  const auto found = std::find_if(devices.rbegin(), devices.rend(),
                                  [&](const Device& device) { return device.index == index; });
  return found == devices.rend() ? nullptr : &*found;
}

struct KernelGroup {
  using Shape = std::array<std::uint32_t, 9>;
  struct Launches {
    Kernel example;
    Nanos total_ns = 0;
    std::optional<Occupancy> occupancy;
  };

  Distribution durations;
  std::map<Shape, Launches> by_shape;

  void add(const Kernel& kernel, const Process& process) {
    const Shape shape{kernel.grid_x,
                      kernel.grid_y,
                      kernel.grid_z,
                      kernel.block_x,
                      kernel.block_y,
                      kernel.block_z,
                      kernel.registers,
                      kernel.static_shared_bytes,
                      kernel.dynamic_shared_bytes};
    const auto [entry, is_new] = by_shape.try_emplace(shape, Launches{kernel});
    if (const Device* device = is_new ? find_device(process, kernel.device) : nullptr) {
      entry->second.occupancy = theoretical_occupancy(kernel, *device);
    }
    entry->second.total_ns += kernel.end - kernel.start;
    durations.add(kernel.end - kernel.start);
  }

  void merge(const KernelGroup& other) {
    durations.merge(other.durations);
    for (const auto& [shape, launches] : other.by_shape) {
      const auto [entry, is_new] = by_shape.try_emplace(shape, launches);
      entry->second.total_ns += is_new ? 0 : launches.total_ns;
    }
  }
};

struct CopyGroup {
  Distribution durations;
  Distribution sizes;
  Nanos sized_ns = 0;
  Nanos rated_ns = 0;    ///< In copies whose link's peak is known.
  Nanos at_peak_ns = 0;  ///< What those would have taken at that peak.

  void merge(const CopyGroup& other) {
    durations.merge(other.durations);
    sizes.merge(other.sizes);
    sized_ns += other.sized_ns;
    rated_ns += other.rated_ns;
    at_peak_ns += other.at_peak_ns;
  }
};

/// One-way line rates, summed over a GPU's ports of a kind.
using LineRates = std::map<std::pair<StringId, PortKind>, std::int64_t>;

LineRates gpu_line_rates(const Run& run) {
  std::map<std::pair<StringId, StringId>, Port> ports;
  for (const Process& process : run.processes) {
    for (const Port& port : process.facts.ports) {
      ports[{port.gpu_uuid, port.name}] = port;
    }
  }
  LineRates rates;
  for (const auto& [key, port] : ports) {
    if (port.gpu_uuid != StringId{} && port.line_bytes_per_s > 0) {
      rates[{port.gpu_uuid, port.kind}] += port.line_bytes_per_s;
    }
  }
  return rates;
}

/// 0 if it is not known.
std::int64_t peak_bytes_per_s(MemoryOpKind kind, const Device& device, const LineRates& rates) {
  const auto rate = [&](PortKind port) {
    const auto found = rates.find({device.uuid, port});
    return found == rates.end() ? 0 : found->second;
  };
  switch (kind) {
    case MemoryOpKind::kHostToDevice:
    case MemoryOpKind::kDeviceToHost:
      return rate(PortKind::kPcie);
    case MemoryOpKind::kPeerToPeer:
      return std::max(rate(PortKind::kNvLink), rate(PortKind::kPcie));
    case MemoryOpKind::kDeviceToDevice:
      return device.memory_bytes_per_s / 2;  // Each byte is both read and written.
    case MemoryOpKind::kMemset:
      return device.memory_bytes_per_s;
    default:
      return 0;
  }
}

template <class Summary>
void sort_by_time(std::vector<Summary>& summaries) {
  std::stable_sort(summaries.begin(), summaries.end(), [](const Summary& a, const Summary& b) {
    return a.duration_ns.total > b.duration_ns.total;
  });
}

}  // namespace

std::vector<KernelSummary> summarise_kernels(const Selection& selection, KernelNames names) {
  const auto groups = selection.gather<std::string, KernelGroup>([&](const Process& process,
                                                                     auto& own) {
    std::unordered_map<StringId, KernelGroup> by_id;
    const StringTable strings = scan_events(process, {Table::kKernels}, [&](const Batch& batch) {
      for (const Kernel& kernel : batch.kernels) {
        if (selection.includes(process, kernel.start)) {
          by_id[kernel.name].add(kernel, process);
        }
      }
    });
    for (const auto& [id, group] : by_id) {
      own[names == KernelNames::kShort ? short_kernel_name(strings[id]) : strings[id]].merge(group);
    }
  });

  std::vector<KernelSummary> summaries;
  for (const auto& [name, group] : groups) {
    const auto main = std::max_element(
        group.by_shape.begin(), group.by_shape.end(),
        [](const auto& a, const auto& b) { return a.second.total_ns < b.second.total_ns; });
    summaries.push_back(
        {name, group.durations.statistics(), main->second.example, main->second.occupancy});
  }
  sort_by_time(summaries);
  return summaries;
}

std::vector<CopySummary> summarise_copies(const Selection& selection) {
  using Key = std::tuple<MemoryOpKind, MemoryKind, MemoryKind>;
  const LineRates rates = gpu_line_rates(selection.run());
  const auto groups = selection.gather<Key, CopyGroup>([&](const Process& process, auto& own) {
    scan_events(process, {Table::kMemoryOps}, [&](const Batch& batch) {
      for (const MemoryOp& copy : batch.memory_ops) {
        if (!selection.includes(process, copy.start)) {
          continue;
        }
        CopyGroup& group = own[{copy.kind, copy.source, copy.destination}];
        const Nanos duration = copy.end - copy.start;
        group.durations.add(duration);
        if (copy.bytes < 0) {
          continue;
        }
        group.sizes.add(copy.bytes);
        group.sized_ns += duration;
        const Device* device = find_device(process, copy.device);
        if (const auto peak = device != nullptr ? peak_bytes_per_s(copy.kind, *device, rates) : 0;
            peak > 0) {
          group.rated_ns += duration;
          group.at_peak_ns += std::llround(static_cast<double>(copy.bytes) * kSecond / peak);
        }
      }
    });
  });

  std::vector<CopySummary> summaries;
  for (const auto& [key, group] : groups) {
    const auto [kind, source, destination] = key;
    CopySummary summary{kind, source, destination, group.durations.statistics(),
                        group.sizes.statistics()};
    if (group.sized_ns > 0) {
      summary.bandwidth_gbps = static_cast<double>(summary.bytes.total) / group.sized_ns;
    }
    if (group.rated_ns > 0) {
      summary.peak_pct = 100.0 * group.at_peak_ns / group.rated_ns;
    }
    summaries.push_back(summary);
  }
  sort_by_time(summaries);
  return summaries;
}

}  // namespace dprof::analysis::stats
