// Short ways to ask an analysis for what the tests of blame look at.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "analysis/analyse.h"
#include "tests/graph/trial.h"

namespace dprof::simulator {

inline analysis::Result analysed(const JobPlan& plan, const analysis::Options& options = {}) {
  return analysis::analyse(simulate_run(plan), options).result;
}

inline std::vector<analysis::Finding> found(const analysis::Result& result, std::string_view kind) {
  std::vector<analysis::Finding> findings = result.findings;
  std::erase_if(findings, [&](const analysis::Finding& finding) { return finding.kind != kind; });
  return findings;
}

inline std::vector<int> numbers_of(const std::vector<Rank>& ranks) {
  std::vector<int> numbers(ranks.size());
  std::ranges::transform(ranks, numbers.begin(), &Rank::value);
  return numbers;
}

}  // namespace dprof::simulator
