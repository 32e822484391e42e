// Where a steady step goes.
#include <fmt/format.h>

#include "report/budget_parts.h"
#include "report/text/sections.h"
#include "report/text/wrap.h"
#include "trace/units.h"

namespace dprof::report {

std::string budget_section(const Page& page) {
  const std::optional<analysis::Steady>& steady = page.result.steady;
  if (!steady || !steady->budget.compute_ns) {
    return "";
  }
  std::string text =
      fmt::format("of the mean steady step's {}{}:", format_duration(steady->mean_step_ns),
                  page.result.rows.size() > 1 ? ", on the average rank" : "");
  for (const auto& [key, name, ns] : budget_parts(*steady, page.result.rows)) {
    const double pct =
        100 * static_cast<double>(ns.value_or(0)) / static_cast<double>(steady->mean_step_ns);
    // A smaller part would print as 0%.
    if (pct > 0.5) {
      text += fmt::format("{} {} {} ({:.0f}%)", text.ends_with(':') ? "" : ",", name,
                          duration_cell(ns), pct);
    }
  }
  if (steady->mfu_pct) {
    // A little is always there, such as the optimizer. More may well be products.
    constexpr double kMuchUnmodelledPct = 10;
    const double unmodelled_pct = steady->unmodelled_pct.value_or(0);
    text +=
        fmt::format(". MFU is {}{:.{}f}%", unmodelled_pct >= kMuchUnmodelledPct ? "at least " : "",
                    *steady->mfu_pct, *steady->mfu_pct < 10 ? 1 : 0);
    if (unmodelled_pct > 0.5) {
      text += fmt::format(", with no model for {:.0f}% of the compute", unmodelled_pct);
    }
  }
  return wrap(text, page.style.columns,
              page.style.paint(Colour::kBold, "Where a step goes") + "  ");
}

}  // namespace dprof::report
