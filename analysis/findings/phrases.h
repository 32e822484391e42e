// Pieces of the findings' sentences.
#pragma once

#include <string>
#include <string_view>

#include "analysis/graph/graph.h"
#include "analysis/model/result.h"

namespace dprof::analysis::findings {

/// Evidence for a gain from evening out ranks that share a GPU, as under MPS.
constexpr std::string_view kSideBySideCaveat =
    "the ranks share a GPU, on which each runs faster while others wait, so the gain can be less";

/// "" for the iteration's own range, which says nothing about where.
std::string range_name(const Job& job, const Graph& graph, std::uint32_t label);
/// "18% of a step" or "3.4% of the run": a finding's gain, for its message.
std::string saving(const Finding& finding);
/// A name from the trace, in backticks, safe to print and cut to a readable length.
std::string quoted_name(std::string_view name);
/// A pattern for ncu that is safe to paste into a shell, whatever the name holds.
std::string ncu_pattern(std::string name);
std::string duration(double ns);

}  // namespace dprof::analysis::findings
