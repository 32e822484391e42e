// The parts of a steady step, as the text and the viewer name them.
#pragma once

#include "analysis/model/result.h"

namespace dprof::report {

struct BudgetPart {
  std::string_view key;
  std::string_view name;
  std::optional<Nanos> ns;
};

/// Largest first. They sum to the mean steady step.
std::vector<BudgetPart> budget_parts(const analysis::Steady& steady,
                                     const std::vector<analysis::Row>& rows);

}  // namespace dprof::report
