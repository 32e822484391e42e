#include "analysis/fabric/kernel_counters.h"

#include <algorithm>
#include <span>

#include "trace/metrics.h"
#include "trace/window_reader.h"

namespace dprof::analysis {
namespace {

constexpr double kThousand = 1000;

bool is_used_by_another_rank(const Run& run, const Process& process, StringId gpu) {
  return std::ranges::any_of(run.processes, [&](const Process& other) {
    return other.role == ProcessRole::kRank && other.rank != process.rank &&
           std::ranges::count(other.facts.devices, gpu, &Device::uuid) > 0;
  });
}

/// The positions of the samples that touch some work. The samples are in order, and disjoint.
template <class Work>
std::pair<std::size_t, std::size_t> touching(std::span<const GpuSample> samples, const Work& work) {
  const auto first = std::ranges::upper_bound(samples, work.start, {}, &GpuSample::end);
  const auto last = std::ranges::lower_bound(first, samples.end(), work.end, {}, &GpuSample::start);
  return {first - samples.begin(), last - samples.begin()};
}

/// For each sample, how many of the device's kernels and copies touch it.
std::vector<int> count_work(std::span<const GpuSample> samples, const Batch& work,
                            DeviceIndex device) {
  std::vector<int> counts(samples.size());
  const auto count = [&](const auto& rows) {
    for (const auto& row : rows) {
      const auto [first, last] = touching(samples, row);
      for (std::size_t i = first; row.device == device && i < last; ++i) {
        ++counts[i];
      }
    }
  };
  count(work.kernels);
  count(work.memory_ops);
  return counts;
}

}  // namespace

std::optional<double> CounterSums::Ratio::pct() const {
  // Two counters are not latched in the very same cycle, so a part can just exceed its whole.
  return whole > 0 ? std::optional(100 * std::min(1.0, part / whole)) : std::nullopt;
}

void CounterSums::add(const GpuSample& sample) {
  const auto ns = static_cast<double>(sample.end - sample.start);
  const auto add_to = [&](Figure figure, auto part, auto whole, double weight) {
    if (part >= 0 && whole >= 0) {
      ratios_[figure].part += weight * static_cast<double>(part);
      ratios_[figure].whole += weight * static_cast<double>(whole);
    }
  };
  ++samples_;
  add_to(kSmActive, sample.sm_active, kThousand, ns);
  add_to(kOccupancy, sample.warps_active, sample.sm_active, ns);
  add_to(kTensor, sample.tensor_active, kThousand, ns);
  add_to(kDram, sample.dram_throughput, kThousand, ns);
  add_to(kL1, sample.l1_hits, sample.l1_lookups, 1);
  add_to(kL2, sample.l2_hits, sample.l2_lookups, 1);
  add_to(kConflicts, sample.bank_conflicts, sample.shared_wavefronts, ns);
  add_to(kConflictCycles, sample.bank_conflicts, sample.sm_active, ns);
}

void CounterSums::merge(const CounterSums& other) {
  samples_ += other.samples_;
  for (std::size_t figure = 0; figure < kFigures; ++figure) {
    ratios_[figure].part += other.ratios_[figure].part;
    ratios_[figure].whole += other.ratios_[figure].whole;
  }
}

void KernelCounters::merge(const KernelCounters& other) {
  alone.merge(other.alone);
  mixed.merge(other.mixed);
}

bool has_gpu_samples(const Process& process) {
  return std::ranges::any_of(process.facts.sources, [](const SourceStatus& status) {
    return status.available && status.source == string_id(metric::kGpuCountersSource);
  });
}

std::map<KernelAndOrigin, KernelCounters> fold_gpu_samples(
    const Run& run, const Process& process, LocalInterval within,
    const std::function<bool(LocalTime)>& is_chosen) {
  if (!has_gpu_samples(process)) {
    return {};
  }
  std::map<DeviceIndex, StringId> gpus;
  std::map<DeviceIndex, bool> shared_by_device;
  for (const Device& device : process.facts.devices) {
    gpus[device.index] = device.uuid;
    shared_by_device[device.index] = is_used_by_another_rank(run, process, device.uuid);
  }
  std::map<KernelAndOrigin, KernelCounters> folded;
  const auto fold = [&](std::span<const GpuSample> samples, DeviceIndex device) {
    const Batch work = read_events(process, {Table::kKernels, Table::kMemoryOps},
                                   {samples.front().start, samples.back().end});
    const std::vector<int> counts = count_work(samples, work, device);
    const bool is_shared = shared_by_device[device];
    for (const Kernel& kernel : work.kernels) {
      if (kernel.device != device || (is_chosen && !is_chosen(kernel.start))) {
        continue;
      }
      KernelCounters own;
      const auto [first, last] = touching(samples, kernel);
      for (std::size_t i = first; i < last; ++i) {
        if (samples[i].start >= kernel.start && samples[i].end <= kernel.end) {
          (is_shared || counts[i] > 1 ? own.mixed : own.alone).add(samples[i]);
        }
      }
      if (own.best().samples() > 0) {
        folded[{work.strings[kernel.name], work.strings[kernel.origin]}].merge(own);
      }
    }
  };
  // A block holds a burst at most, so the kernels beside it are few.
  for (const auto& block : process.blocks) {
    Batch rows;
    if (block->last() < within.start || block->first() > within.end ||
        !block->read(rows, {Table::kGpuSamples})) {
      continue;
    }
    for (const auto& [device, gpu] : gpus) {
      std::vector<GpuSample> samples;
      std::ranges::copy_if(
          rows.gpu_samples, std::back_inserter(samples), [&, gpu = gpu](const GpuSample& sample) {
            return sample.gpu == gpu && sample.end > within.start && sample.start < within.end;
          });
      if (!samples.empty()) {
        std::ranges::sort(samples, {}, &GpuSample::start);
        fold(samples, device);
      }
    }
  }
  return folded;
}

}  // namespace dprof::analysis
