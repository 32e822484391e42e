#include <fmt/format.h>

#include <algorithm>

#include "report/text/sections.h"
#include "report/text/wrap.h"
#include "trace/units.h"

namespace dprof::report {
namespace {

constexpr std::size_t kChangesShown = 3;

/// Those that no finding has told of already.
std::string change_lines(const Page& page) {
  std::vector<std::string> untold;
  for (const analysis::PaceChange& change : page.result.changes) {
    if (std::ranges::none_of(page.result.findings, [&](const analysis::Finding& finding) {
          return finding.message.find(change.message) != std::string::npos;
        })) {
      untold.push_back(change.message);
    }
  }
  const std::size_t shown = std::min(untold.size(), page.room_for(kChangesShown));
  std::string lines;
  if (shown < untold.size()) {
    lines = fmt::format("  {}: --all\n", counted(untold.size() - shown, "earlier change"));
  }
  for (const std::string& message : std::span(untold).last(shown)) {
    lines += wrap(message, page.style.columns, "  ");
  }
  return lines;
}

std::string describe_use(const analysis::HistoryUse& use) {
  std::string text;
  if (use.first_read > 0) {
    text = fmt::format(
        "Iterations 0-{} were analysed while the job ran. The tables of ranks, paths, operations "
        "and links cover the rest.",
        use.first_read - 1);
  } else if (use.unread_events == 0) {
    text = "The earlier part was analysed while the job ran. The tables cover the rest.";
  }
  if (!use.kept_iterations.empty()) {
    text += fmt::format(" The events of iteration{} {} were kept.",
                        use.kept_iterations.size() == 1 ? "" : "s",
                        format_numbers(use.kept_iterations));
  }
  if (use.first_iteration > 0) {
    text += fmt::format(
        " To be quick, the steps and their budget are those from iteration {} on; without --quick "
        "they cover all.",
        use.first_iteration);
  }
  return text;
}

}  // namespace

std::string unread_section(const Page& page) {
  const std::optional<analysis::HistoryUse>& use = page.result.history;
  if (!use || use->unread_events == 0) {
    return "";
  }
  return wrap(
      fmt::format("To be quick, this leaves out the last {} of the run's {} events. `dprof "
                  "report` without --quick reads them all.",
                  format_count(use->unread_events), format_count(page.result.quality.events)),
      page.style.columns, page.style.paint(Colour::kYellow, "Not the whole run") + "  ");
}

std::string history_section(const Page& page) {
  std::string lines = change_lines(page);
  if (const std::string use = page.result.history ? describe_use(*page.result.history) : "";
      !use.empty()) {
    lines += wrap(use, page.style.columns, "  ");
  }
  return lines.empty() ? "" : heading(page, "History") + lines;
}

}  // namespace dprof::report
