// Matched operations as the rules about communication see them.
#pragma once

#include "analysis/findings/rule.h"

namespace dprof::analysis::findings {

struct Transfer {
  const JointOperation* operation = nullptr;
  const Signature* signature = nullptr;
  int iteration = 0;
  double ns = 0;  ///< The longest that a member took once its peers had arrived.
};

/// Those within the iterations whose size is known, and that have a kernel or call to themselves.
std::vector<Transfer> transfers_of(const Case& job);

void scale_transfer(const Case& job, const Transfer& transfer, double factor,
                    graph::Scenario& scenario);

/// The ranks that take part in any of them, ascending.
std::vector<Rank> ranks_in(const Case& job, std::span<const Transfer> transfers);

}  // namespace dprof::analysis::findings
