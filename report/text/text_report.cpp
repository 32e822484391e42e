#include <fmt/format.h>

#include <ostream>
#include <set>

#include "report/text/sections.h"
#include "report/text/wrap.h"
#include "trace/units.h"

namespace dprof::report {
namespace {

/// "136 ms a step (the median of 46 steady steps)". A median alone would hide a second kind of
/// step, so the 95th percentile follows where it is over a quarter longer.
std::string step_phrase(const analysis::Steady& steady) {
  std::string basis = steady.iterations == 1
                          ? "the only steady one"
                          : "the median of " + counted(steady.iterations, "steady step");
  if (4 * steady.p95_step_ns > 5 * steady.step_ns) {
    basis += "; 95% take up to " + format_duration(steady.p95_step_ns);
  }
  return fmt::format("{} a step ({})", format_duration(steady.step_ns), basis);
}

}  // namespace

std::string duration_cell(std::optional<Nanos> ns) {
  if (!ns) {
    return "-";
  }
  return *ns == 0 ? "0" : format_duration(*ns);
}

std::string percent_cell(std::optional<double> percent) {
  return percent ? fmt::format("{:.1f}%", *percent) : "-";
}

std::string bytes_cell(std::optional<std::int64_t> bytes) {
  return bytes ? format_bytes(*bytes) : "-";
}

std::string heading(const Page& page, const std::string& title, const std::string& remark) {
  const std::string bold = page.style.paint(Colour::kBold, title);
  if (remark.empty()) {
    return bold + "\n";
  }
  return wrap(page.style.paint(Colour::kDim, remark), page.style.columns, bold + "  ");
}

std::string headline_section(const Page& page) {
  const analysis::Result& result = page.result;
  std::set<Rank> ranks;
  std::set<std::string> hosts;
  for (const analysis::Row& row : result.rows) {
    ranks.insert(row.rank);
    hosts.insert(row.host);
  }
  std::string text = counted(ranks.size(), "rank") + layout_phrase(result.parallelism);
  if (!hosts.contains("")) {
    text += " on " + counted(hosts.size(), "host");
  }
  if (result.is_from_dumps) {
    text = fmt::format("flight-recorder dumps of {}.", text);
  } else {
    text +=
        fmt::format(", {}.", result.steady ? step_phrase(*result.steady)
                                           : format_duration(result.extent.length()) + " in all");
  }
  for (const auto& [its_class, title] : {std::pair{analysis::IterationClass::kWarmup, "Warm-up"},
                                         {analysis::IterationClass::kSlow, "Slow"},
                                         {analysis::IterationClass::kPartial, "Partial"}}) {
    if (const auto total = result.classes.find(its_class); total != result.classes.end()) {
      text += fmt::format(" {}: {}, {}{}.", title, counted(total->second.iterations, "step"),
                          format_duration(total->second.ns),
                          total->second.iterations > 1 ? " in all" : "");
    }
  }
  const std::string name = ellipsised(printable(result.name), page.style.columns / 3);
  return wrap(text, page.style.columns, page.style.paint(Colour::kBold, name + ":") + " ");
}

void write_text(const analysis::Result& result, std::ostream& out, const Style& style,
                Detail detail, const std::vector<analysis::AttemptSummary>& attempts) {
  const Page page{result, style, detail, attempts};
  out << headline_section(page);
  for (const auto section :
       {unread_section, inconclusive_section, attempts_section, serving_section, budget_section,
        findings_section, blind_spots_section, history_section, memory_section, iterations_section,
        ranks_section, path_section, operations_section, groups_section, hardware_section,
        quality_section}) {
    const std::string text = section(page);
    out << (text.empty() ? "" : "\n") << text;
  }
}

}  // namespace dprof::report
