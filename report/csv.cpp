#include "report/csv.h"

#include "trace/units.h"

namespace dprof::report {

std::string csv_text(std::string_view text) {
  std::string cell = valid_utf8(text);
  const std::size_t first = cell.find_first_not_of(' ');
  if (first != std::string::npos && cell.find_first_of("=+-@\t\r\n", first) == first) {
    cell.insert(0, "'");
  }
  // Where the list separator is a semicolon or a tab, an unquoted one would start a new cell.
  if (cell.find_first_of(",;\t\"\r\n") == std::string::npos) {
    return cell;
  }
  std::string quoted = "\"";
  for (const char letter : cell) {
    quoted.append(letter == '"' ? 2 : 1, letter);
  }
  return quoted + "\"";
}

std::string csv_line(const std::vector<std::string>& cells) {
  std::string line;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    line += i == 0 ? "" : ",";
    line += cells[i];
  }
  return line + "\n";
}

}  // namespace dprof::report
