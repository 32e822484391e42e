#include "analysis/stats/stats_table.h"

#include <algorithm>
#include <cmath>

namespace dprof::analysis::stats {

Cell cell(std::optional<std::int64_t> value) {
  return value ? Cell(*value) : Cell();
}

Cell text_cell(const std::string& text) {
  return text.empty() ? Cell() : Cell(text);
}

Cell decimal(std::optional<double> value, int places) {
  if (!value || !std::isfinite(*value)) {
    return {};
  }
  // In a long double the product is exact, so 0.15, which lies just below a tie, rounds as in nsys.
  const long double scale = std::pow(10.0, places);
  return Decimal{static_cast<double>(std::round(*value * scale) / scale), places};
}

Cell megabytes(std::optional<double> bytes) {
  return bytes ? decimal(*bytes / 1e6, 3) : Cell();
}

Cell percent(std::int64_t part, std::int64_t whole) {
  return whole == 0 ? Cell() : decimal(100.0 * part / whole);
}

void add_spread_columns(std::vector<std::string>& columns, const std::string& prefix) {
  for (const char* name : {"Avg", "Med", "Min", "Max", "StdDev"}) {
    columns.push_back(prefix + name + " (ns)");
  }
}

void add_spread(Cells& row, const Statistics& durations) {
  for (const Cell& value :
       {decimal(durations.mean), decimal(durations.median), cell(durations.lowest),
        cell(durations.highest), decimal(durations.deviation)}) {
    row.push_back(durations.count > 0 ? value : Cell());
  }
}

StatsTable time_table(const std::vector<TimedRow>& rows, const std::string& count_column,
                      const std::vector<std::string>& label_columns) {
  StatsTable table{.columns = {"Time (%)", "Total Time (ns)", count_column}};
  add_spread_columns(table.columns);
  table.columns.insert(table.columns.end(), label_columns.begin(), label_columns.end());
  std::int64_t whole_ns = 0;
  for (const TimedRow& row : rows) {
    whole_ns += row.duration_ns.total;
  }
  for (auto& [durations, labels] : rows) {
    Cells row{percent(durations.total, whole_ns), durations.total, durations.count};
    add_spread(row, durations);
    std::move(labels.begin(), labels.end(), std::back_inserter(row));
    table.rows.push_back(std::move(row));
  }
  sort_descending(table, 1);
  return table;
}

StatsTable time_table(const std::map<Labels, Distribution>& groups, const std::string& count_column,
                      const std::vector<std::string>& label_columns) {
  std::vector<TimedRow> rows;
  rows.reserve(groups.size());
  for (const auto& [labels, durations] : groups) {
    rows.push_back({durations.statistics(), Cells(labels.begin(), labels.end())});
  }
  return time_table(rows, count_column, label_columns);
}

void sort_descending(StatsTable& table, std::size_t column) {
  const auto number = [column](const Cells& row) -> double {
    if (const auto* integer = std::get_if<std::int64_t>(&row[column])) {
      return static_cast<double>(*integer);
    }
    const auto* fraction = std::get_if<Decimal>(&row[column]);
    return fraction != nullptr ? fraction->value : 0;
  };
  std::stable_sort(table.rows.begin(), table.rows.end(),
                   [&](const Cells& a, const Cells& b) { return number(a) > number(b); });
}

}  // namespace dprof::analysis::stats
