// What is wrong with a run that `dprof diff` compares, apart from its speed.
//
// A run that crashed, hung or lost its GPU records can have short steps, and must not pass a gate.
// But a gap that both runs share is just how the job is recorded, and does not fail: for example,
// only one rank of many is traced, or a server is always stopped by a signal.
#pragma once

#include <string>
#include <vector>

#include "analysis/model/result.h"
#include "trace/run.h"

namespace dprof::analysis::stats {

struct RunProblem {
  std::string summary;  ///< Follows the run's name: "did not finish".
  std::string detail;   ///< Whole sentences, or "".
  bool fails_gate = false;
};

/// Of the run that another is held against. They fail a gate only if they leave nothing to time.
std::vector<RunProblem> problems_of_baseline(const Run& run, const Result& result);
std::vector<RunProblem> problems_against(const Run& run, const Result& result,
                                         const Run& baseline_run, const Result& baseline);

}  // namespace dprof::analysis::stats
