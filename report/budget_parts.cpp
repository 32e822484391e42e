#include "report/budget_parts.h"

#include <algorithm>

namespace dprof::report {
namespace {

/// Of the budget's unknown time, what communication with no known peer took.
Nanos unmatched_ns(const analysis::Steady& steady) {
  const analysis::Budget& budget = steady.budget;
  const Nanos unexplained_ns = steady.mean.exposed_comm_ns.value_or(0) -
                               budget.exposed_transfer_ns.value_or(0) -
                               budget.imbalance_ns.value_or(0) - budget.bubble_ns.value_or(0);
  return std::clamp<Nanos>(std::min(unexplained_ns, steady.mean.unmatched_comm_ns.value_or(0)), 0,
                           budget.unknown_ns);
}

}  // namespace

std::vector<BudgetPart> budget_parts(const analysis::Steady& steady,
                                     const std::vector<analysis::Row>& rows) {
  // Without a GPU, nothing tells computing from sleeping or reading.
  const bool has_gpu =
      std::ranges::any_of(rows, [](const analysis::Row& row) { return row.device.has_value(); });
  const analysis::Budget& budget = steady.budget;
  std::vector<BudgetPart> parts{
      {"compute", has_gpu ? "compute" : "outside MPI and Gloo", budget.compute_ns},
      {"imbalance", "waiting for later ranks", budget.imbalance_ns},
      {"bubble", "pipeline bubble", budget.bubble_ns},
      {"exposed_transfer", "transfers not hidden", budget.exposed_transfer_ns},
      {"exposed_memory", "copies not hidden", budget.exposed_memory_ns},
      {"host", "GPU idle", budget.host_ns},
      {"unmatched", "communication with no known peer", unmatched_ns(steady)},
      {"unknown", "not measured", budget.unknown_ns - unmatched_ns(steady)}};
  std::ranges::stable_sort(parts, std::greater(), &BudgetPart::ns);
  return parts;
}

}  // namespace dprof::report
