#include "report/text/table.h"

#include <algorithm>

#include "report/text/wrap.h"

namespace dprof::report {

void TextTable::add_row(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  rows_.push_back(std::move(cells));
}

void TextTable::drop_empty_columns() {
  for (std::size_t column = columns_.size(); column-- > 0;) {
    const auto is_blank = [&](const auto& row) {
      return row[column].empty() || row[column] == "-";
    };
    if (std::all_of(rows_.begin(), rows_.end(), is_blank)) {
      columns_.erase(columns_.begin() + column);
      for (auto& row : rows_) {
        row.erase(row.begin() + column);
      }
    }
  }
}

std::string TextTable::render(const Style& style, const std::string& indent) const {
  std::vector<std::string> titles;
  std::vector<std::size_t> widths;
  for (const TextColumn& column : columns_) {
    titles.push_back(column.title);
    widths.push_back(display_width(column.title));
  }
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], display_width(row[i]));
    }
  }
  const auto line = [&](const std::vector<std::string>& cells) {
    std::string text = indent;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(widths[i] - display_width(cells[i]), ' ');
      text += columns_[i].align == Align::kLeft ? cells[i] + padding : padding + cells[i];
      text += "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    return text;
  };
  std::string lines = style.paint(Colour::kDim, line(titles)) + "\n";
  for (const auto& row : rows_) {
    lines += line(row) + "\n";
  }
  return lines;
}

}  // namespace dprof::report
