#include <fmt/format.h>

#include <algorithm>

#include "report/text/sections.h"
#include "report/text/wrap.h"
#include "trace/units.h"

namespace dprof::report {
namespace {

constexpr std::size_t kFindingsShown = 3;
constexpr std::size_t kEvidenceShown = 2;

std::string finding_title(const Page& page, const analysis::Finding& finding) {
  std::string kind = finding.kind;
  std::replace(kind.begin(), kind.end(), '_', ' ');
  const bool stops_the_job =
      finding.kind == "hang" || finding.kind == "mismatch" || finding.kind == "out_of_memory";
  std::string title = page.style.paint(stops_the_job ? Colour::kRed : Colour::kYellow, kind);
  if (finding.step_gain_ns) {
    title +=
        page.style.paint(Colour::kGreen, fmt::format(", gain {} a step{} ({})",
                                                     format_duration(*finding.step_gain_ns),
                                                     finding.counts_slow_steps ? " on average" : "",
                                                     percent_cell(finding.step_gain_pct)));
  } else if (finding.gain_ns) {
    title += page.style.paint(Colour::kGreen,
                              fmt::format(", gain {} ({})", format_duration(*finding.gain_ns),
                                          percent_cell(finding.gain_pct)));
  }
  return title;
}

/// On one screen, only the first finding has room for its evidence.
std::string finding_text(const Page& page, const analysis::Finding& finding, std::size_t number) {
  const std::size_t columns = page.style.columns;
  const std::string label = fmt::format("{}. ", number);
  const std::string indent(label.size(), ' ');
  std::string text = label + finding_title(page, finding) + "\n";
  text += wrap(printable(finding.message), columns, indent);
  const std::size_t shown =
      std::min(finding.evidence.size(), page.room_for(number == 1 ? kEvidenceShown : 0));
  for (std::size_t i = 0; i < shown; ++i) {
    text += wrap(printable(finding.evidence[i]), columns, indent + "- ");
  }
  if (!finding.advice.empty()) {
    text += wrap(printable(finding.advice), columns,
                 indent + page.style.paint(Colour::kCyan, "Fix:") + " ");
  }
  return text;
}

std::string answer_text(const analysis::WhatIfAnswer& answer) {
  const bool costs = answer.step_gain_ns.value_or(answer.gain_ns) < 0;
  const auto amount = [&](Nanos ns) { return format_duration(costs ? -ns : ns); };
  const auto share = [&](double pct) { return percent_cell(costs ? -pct : pct); };
  const std::string each_step =
      answer.step_gain_ns
          ? fmt::format("{} ({}) of {}, and ", amount(*answer.step_gain_ns),
                        share(answer.step_gain_pct.value_or(0)),
                        answer.counts_slow_steps ? "the mean step after warm-up" : "a step")
          : "";
  return fmt::format("{}: {} {}{} ({}) of the whole run", printable(answer.question),
                     !answer.is_upper_bound ? (costs ? "costs" : "saves")
                     : costs                ? "costs about"
                                            : "saves up to",
                     each_step, amount(answer.gain_ns), share(answer.gain_pct));
}

}  // namespace

std::string findings_section(const Page& page) {
  const auto& findings = page.result.findings;
  std::string text;
  for (const analysis::WhatIfAnswer& answer : page.result.what_ifs) {
    text += wrap(answer_text(answer), page.style.columns,
                 page.style.paint(Colour::kBold, "What if") + " ");
  }
  text += text.empty() || page.result.verdict() == analysis::Verdict::kInconclusive ? "" : "\n";
  if (page.result.verdict() == analysis::Verdict::kHealthy) {
    return text + "No findings: no rank, link or pattern in this trace stands out.\n";
  }
  const std::size_t shown = std::min(findings.size(), page.room_for(kFindingsShown));
  for (std::size_t i = 0; i < shown; ++i) {
    text += finding_text(page, findings[i], i + 1);
  }
  if (shown < findings.size()) {
    text += page.style.paint(Colour::kDim, counted(findings.size() - shown, "smaller finding") +
                                               ", and all evidence: --all") +
            "\n";
  }
  return text;
}

}  // namespace dprof::report
