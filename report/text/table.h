// A table of text with aligned columns.
#pragma once

#include <string>
#include <vector>

#include "report/text/style.h"

namespace dprof::report {

enum class Align : std::uint8_t { kLeft, kRight };

struct TextColumn {
  std::string title;
  Align align = Align::kRight;
};

class TextTable {
 public:
  explicit TextTable(std::vector<TextColumn> columns) : columns_(std::move(columns)) {}

  /// Cells are shown as given, so pass users' text through `printable` first.
  void add_row(std::vector<std::string> cells);
  /// Removes the columns that have nothing but "" or "-" in them.
  void drop_empty_columns();
  bool empty() const { return rows_.empty(); }

  /// A line of titles and a line for each row, each starting with `indent`.
  std::string render(const Style& style = {}, const std::string& indent = "") const;

 private:
  std::vector<TextColumn> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace dprof::report
