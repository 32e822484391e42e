// Kernel counters: a GPU's samples, folded by the kernel that was running.
//
// A sample covers the whole GPU. It counts for a kernel only if it lies wholly within it, and it is
// mixed if other work ran at the same time.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "trace/run.h"

namespace dprof::analysis {

/// Sums over samples. A figure is null if no sample had its counter.
class CounterSums {
 public:
  void add(const GpuSample& sample);
  void merge(const CounterSums& other);

  std::int64_t samples() const { return samples_; }
  std::optional<double> sm_active_pct() const { return ratios_[kSmActive].pct(); }
  /// Of the warps that the active multiprocessors could hold.
  std::optional<double> occupancy_pct() const { return ratios_[kOccupancy].pct(); }
  std::optional<double> tensor_active_pct() const { return ratios_[kTensor].pct(); }
  std::optional<double> dram_throughput_pct() const { return ratios_[kDram].pct(); }
  std::optional<double> l1_hit_pct() const { return ratios_[kL1].pct(); }
  std::optional<double> l2_hit_pct() const { return ratios_[kL2].pct(); }
  /// Of the passes through shared memory, those that a bank conflict caused.
  std::optional<double> bank_conflict_pct() const { return ratios_[kConflicts].pct(); }
  /// Of the active multiprocessors' cycles, those that these passes took.
  std::optional<double> conflict_cycles_pct() const { return ratios_[kConflictCycles].pct(); }

 private:
  struct Ratio {
    double part = 0;
    double whole = 0;

    std::optional<double> pct() const;
  };
  enum Figure : std::uint8_t {
    kSmActive,
    kOccupancy,
    kTensor,
    kDram,
    kL1,
    kL2,
    kConflicts,
    kConflictCycles,
    kFigures
  };

  std::int64_t samples_ = 0;
  std::array<Ratio, kFigures> ratios_{};
};

struct KernelCounters {
  CounterSums alone;
  CounterSums mixed;

  /// Mixed samples are used only where the kernel never ran alone.
  bool is_mixed() const { return alone.samples() == 0; }
  const CounterSums& best() const { return is_mixed() ? mixed : alone; }
  void merge(const KernelCounters& other);
};

/// A kernel's full name and the text of its origin.
using KernelAndOrigin = std::pair<std::string, std::string>;

bool has_gpu_samples(const Process& process);

/// Of the kernels that touch `within` and start when `is_chosen` says so. All samples of a GPU that
/// another rank of `run` uses are mixed.
std::map<KernelAndOrigin, KernelCounters> fold_gpu_samples(
    const Run& run, const Process& process, LocalInterval within = LocalInterval::everything(),
    const std::function<bool(LocalTime)>& is_chosen = {});

}  // namespace dprof::analysis
