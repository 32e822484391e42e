// Finds the ranks and stages whose own time stands out from their peers' and from the job's jitter.
#pragma once

#include <vector>

#include "analysis/graph/blame.h"

namespace dprof::analysis::graph {

struct Suspects {
  std::vector<Excess> felt;    ///< They then reach their exchanges later than the others.
  std::vector<Excess> unfelt;  ///< Late in most iterations, but nobody waited for them.
  std::vector<Excess> heavy;   ///< The ranks of stages whose program gives them more work.
};

/// `blame` needs only its roles, own times and sharing.
Suspects find_suspects(const Graph& graph, const Job& job, const Detail& detail,
                       const Blame& blame);

}  // namespace dprof::analysis::graph
