#include "analysis/findings/phrases.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "analysis/iterations/marker.h"
#include "trace/units.h"

namespace dprof::analysis::findings {

std::string range_name(const Job& job, const Graph& graph, std::uint32_t label) {
  const std::string& name = graph.labels[label].name;
  const auto marked = std::ranges::find_if(
      job.ranks, [](const RankSummary& rank) { return !rank.iterations.empty(); });
  const bool is_step = marked != job.ranks.end() &&
                       split_trailing_number(marked->iterations.back().name).stem == name;
  return is_step ? "" : name;
}

std::string saving(const Finding& finding) {
  const double pct = finding.leading_pct();
  return fmt::format("{:.{}f}% of {}", pct, pct < 10 ? 1 : 0,
                     !finding.step_gain_pct      ? "the run"
                     : finding.counts_slow_steps ? "the time after warm-up"
                                                 : "a step");
}

std::string quoted_name(std::string_view name) {
  constexpr std::size_t kLongestName = 72;
  return fmt::format("`{}{}`", printable(name.substr(0, kLongestName)),
                     name.size() > kLongestName ? "…" : "");
}

std::string ncu_pattern(std::string name) {
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; }, '.');
  return name;
}

std::string duration(double ns) {
  return format_duration(std::llround(ns));
}

}  // namespace dprof::analysis::findings
