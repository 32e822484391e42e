// Notes when a rank communicates in ways that dprof does not match across ranks: in Gloo where only
// its ranges were recorded, or in a kernel that is named like communication and counts as compute.
// A wait there passes for own work.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "analysis/model/rank_summary.h"
#include "analysis/model/recent.h"
#include "trace/batch.h"

namespace dprof::analysis {

/// The identifier in a kernel's name that speaks of communication, or "" if none does. Template
/// and function arguments do not count. It has only letters, digits and underscores.
std::string communication_identifier(std::string_view kernel_name);

/// Fills RankSummary::unmatched_communication.
class UnmatchedCommunicationLog {
 public:
  explicit UnmatchedCommunicationLog(RankSummary& summary) : summary_(summary) {}

  void add_compute(const Kernel& kernel, const StringTable& strings) {
    std::optional<LocalStretches*>& recent = recent_kernels_[kernel.name.value];
    if (LocalStretches* stretches = recent ? *recent : recent.emplace(find(kernel.name, strings))) {
      extend(*stretches, {kernel.start, kernel.end});
    }
  }
  void add_ranges(const Batch& batch);
  void finish();

 private:
  /// Null for an ordinary kernel.
  LocalStretches* find(StringId kernel_name, const StringTable& strings);

  RankSummary& summary_;
  Recent<LocalStretches*> recent_kernels_;  ///< Quicker than `kernels_`.
  std::unordered_map<StringId, LocalStretches*> kernels_;
  Recent<bool> is_gloo_;
};

}  // namespace dprof::analysis
