// Explains a straggler by comparing it with a peer: where its time went, why, and what to do.
#pragma once

#include "analysis/findings/causes.h"
#include "analysis/host/lateness.h"

namespace dprof::analysis::findings {

struct Account {
  std::string place;        ///< " in `load_batch`", or "".
  std::string sentence;     ///< Each sentence has a space before it.
  bool may_be_work = true;  ///< False if it is known to have slept, been held up or throttled.
};

/// Each also gives the finding its reason, its place in the code, its advice and more evidence.
/// `overruns` are the example's, the largest first.
Account account_for_host(const RunContext& context, const Example& example,
                         const std::vector<Overrun>& overruns, Finding& finding);
Account account_for_gpu(const RunContext& context, const Example& example,
                        const std::vector<Overrun>& overruns, Finding& finding);

std::string name_of_rank(const RunContext& context, RankIndex rank);
/// In a run without iterations, an example is one slice.
std::string_view scope_of(const Example& example);

}  // namespace dprof::analysis::findings
