// Recognises and describes GPU work that is uneven because of the data: a skewed router, or
// sequences of different lengths. That work cannot be removed, so the gain assumes that it is
// spread evenly.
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
