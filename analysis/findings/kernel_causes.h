// Why an operator is far from the GPU's limit, and what a fix would leave of its time.
// A cause is one function in `kernel_causes.cpp` and one line in its table.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "analysis/model/rank_summary.h"

namespace dprof::analysis::findings {

struct KernelCause {
  std::string_view reason;  ///< One of `reason.h`, or "" if nothing shows why.
  double remaining = 1;     ///< Of the operator's time, once it is fixed.
  std::string account;      ///< A sentence about the operator, its limit and the cause.
  std::string fix;          ///< What is taken to change: "With aligned sizes".
  std::string advice;
  std::string measured;  ///< For the evidence: "`aten::mm` on … takes 2 ms a call, …".
};

/// Null if the operator is close enough to its limit, or its limit is not known.
std::optional<KernelCause> cause_of_inefficiency(const OperatorUse& use, const RowSummary& row);

/// Whether the roofline knows better than an occupancy how this kernel does: each operator that
/// mainly runs it is close to its limit, or has a cause here.
bool is_judged_by_roofline(StringId kernel_name, const RowSummary& row);

}  // namespace dprof::analysis::findings
