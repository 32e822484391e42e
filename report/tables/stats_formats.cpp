#include "report/tables/stats_formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ostream>

#include "report/csv.h"
#include "report/text/table.h"
#include "report/text/wrap.h"

namespace dprof::report {
namespace {

using analysis::stats::Cell;
using analysis::stats::Cells;
using analysis::stats::Decimal;
using analysis::stats::StatsTable;

/// As in nsys. Template arguments can take a kernel's name to thousands of characters.
constexpr std::size_t kWidestName = 100;

/// A number as CSV and JSON spell it; `null` for no value; a text through `quote`.
std::string spell(const Cell& cell, std::string_view null, std::string (*quote)(std::string_view)) {
  if (const auto* integer = std::get_if<std::int64_t>(&cell)) {
    return std::to_string(*integer);
  }
  if (const auto* fraction = std::get_if<Decimal>(&cell)) {
    return fmt::format("{:.{}f}", fraction->value, fraction->places);
  }
  const auto* text = std::get_if<std::string>(&cell);
  return text != nullptr ? quote(*text) : std::string(null);
}

std::string for_terminal(const Cell& cell, const std::string& column) {
  std::string text = spell(
      cell, "-", [](std::string_view name) { return ellipsised(printable(name), kWidestName); });
  if (!std::holds_alternative<std::string>(cell) && !column.ends_with("ID")) {
    const std::size_t first_digit = text.starts_with('-') ? 1 : 0;
    for (std::size_t at = std::min(text.find('.'), text.size()); at > first_digit + 3; at -= 3) {
      text.insert(at - 3, ",");
    }
  }
  return text;
}

std::string json_text(std::string_view text) {
  return nlohmann::json(valid_utf8(text)).dump();
}

void write_json_rows(const StatsTable& table, std::ostream& out) {
  out << '[';
  for (const Cells& row : table.rows) {
    out << (&row == table.rows.data() ? "\n{" : ",\n{");
    for (std::size_t i = 0; i < row.size(); ++i) {
      out << (i == 0 ? "" : ", ") << json_text(table.columns[i]) << ": "
          << spell(row[i], "null", json_text);
    }
    out << '}';
  }
  out << "\n]";
}

}  // namespace

void write_stats_text(std::span<const ComputedReport> reports, std::size_t most_rows,
                      const Style& style, std::ostream& out) {
  for (const auto& [report, table] : reports) {
    out << (report == reports[0].report ? "" : "\n") << style.paint(Colour::kBold, report->title)
        << " (" << report->name << ")\n";
    if (table.rows.empty()) {
      out << "  Nothing of this kind was recorded.\n";
      continue;
    }
    std::vector<TextColumn> columns;
    for (std::size_t i = 0; i < table.columns.size(); ++i) {
      const bool is_text = std::any_of(table.rows.begin(), table.rows.end(), [&](const Cells& row) {
        return std::holds_alternative<std::string>(row[i]);
      });
      columns.push_back({table.columns[i], is_text ? Align::kLeft : Align::kRight});
    }
    TextTable text(columns);
    const std::size_t shown = std::min(most_rows, table.rows.size());
    for (const Cells& row : std::span(table.rows).first(shown)) {
      std::vector<std::string> cells(row.size());
      std::transform(row.begin(), row.end(), table.columns.begin(), cells.begin(), for_terminal);
      text.add_row(std::move(cells));
    }
    out << text.render(style, "  ");
    if (shown < table.rows.size()) {
      out << fmt::format("  … and {} more; --report {} shows them all\n",
                         format_count(std::ssize(table.rows) - shown), report->name);
    }
  }
}

void write_stats_csv(std::span<const ComputedReport> reports, bool named, std::ostream& out) {
  for (const auto& [report, table] : reports) {
    if (named) {
      out << (report == reports[0].report ? "" : "\n") << "# " << report->name << '\n';
    }
    out << csv_line(table.columns);
    for (const Cells& row : table.rows) {
      std::vector<std::string> cells(row.size());
      std::transform(row.begin(), row.end(), cells.begin(),
                     [](const Cell& cell) { return spell(cell, "", csv_text); });
      out << csv_line(cells);
    }
  }
}

void write_stats_json(std::span<const ComputedReport> reports, bool named, std::ostream& out) {
  out << (named ? "{" : "");
  for (const auto& [report, table] : reports) {
    if (named) {
      out << (report == reports[0].report ? "\n" : ",\n") << json_text(report->name) << ": ";
    }
    write_json_rows(table, out);
  }
  out << (named ? "\n}\n" : "\n");
}

}  // namespace dprof::report
