// Which operators, modules and lines of the program changed between two runs.
#pragma once

#include "analysis/stats/comparison.h"
#include "analysis/stats/origin_reports.h"

namespace dprof::analysis::stats {

/// What one run spent on each, in the chosen steps of all its GPUs.
struct CodeCosts {
  /// `ranks_share` is the number of ranks over that of their GPUs.
  CodeCosts(const Selection& selection, double gpu_steps, double ranks_share);

  std::map<Labels, OriginSum> gpu;  ///< By kernel, operator and module.
  CodeProfile host;
  double steps = 1;
  double host_steps = 1;
};

/// Fills in the operators, modules and lines, and each kernel's operator. What only one of the runs
/// recorded is left out.
void compare_code(const CodeCosts& before, const CodeCosts& after, Comparison& comparison);

}  // namespace dprof::analysis::stats
