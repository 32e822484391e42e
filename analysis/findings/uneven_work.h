// The words for GPU work that a job's data or its router spreads unevenly. Such work must be done,
// so its gain is that of spreading it.
#pragma once

#include <optional>
#include <string>

#include "analysis/findings/rule.h"

namespace dprof::analysis::findings {

struct UnevenWork {
  std::string cause;  ///< "The router is skewed"
  std::string fix;    ///< "an even router"
  std::string evidence;
  std::string advice;
};

/// What shows that `rank` was given more work than `peer` in one period, if anything does.
std::optional<UnevenWork> find_uneven_work(const Job& job, const Graph& graph, int period,
                                           RankIndex rank, std::optional<RankIndex> peer);

/// Words and prices the finding of a straggler anew if a skewed router is what makes it late.
void blame_the_router(const RunContext& context, const StragglerGroup& group,
                      const Example& example, Finding& finding);

}  // namespace dprof::analysis::findings
