// The result of one report of `dprof stats`, and the columns that most of them share.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "analysis/stats/distribution.h"

namespace dprof::analysis::stats {

/// A fraction with the number of decimals to which it is shown.
struct Decimal {
  double value = 0;
  int places = 1;
};

/// Null where nothing was measured.
using Cell = std::variant<std::monostate, std::int64_t, Decimal, std::string>;
using Cells = std::vector<Cell>;

Cell cell(std::optional<std::int64_t> value);
Cell text_cell(const std::string& text);
Cell decimal(std::optional<double> value, int places = 1);
/// In units of a million, as nsys has them.
Cell megabytes(std::optional<double> bytes);
Cell percent(std::int64_t part, std::int64_t whole);

struct StatsTable {
  std::vector<std::string> columns;
  std::vector<Cells> rows;
};

/// Adds "Avg (ns)" to "StdDev (ns)", each after `prefix`.
void add_spread_columns(std::vector<std::string>& columns, const std::string& prefix = "");
void add_spread(Cells& row, const Statistics& durations);

struct TimedRow {
  Statistics duration_ns;
  Cells labels;
};

/// nsys's usual table: share of time, total, count, spread and labels, the longest total first.
StatsTable time_table(const std::vector<TimedRow>& rows, const std::string& count_column,
                      const std::vector<std::string>& label_columns);

using Labels = std::vector<std::string>;
StatsTable time_table(const std::map<Labels, Distribution>& groups, const std::string& count_column,
                      const std::vector<std::string>& label_columns);

/// Puts the rows with the largest number in `column` first.
void sort_descending(StatsTable& table, std::size_t column);

}  // namespace dprof::analysis::stats
