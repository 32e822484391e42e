// CSV as RFC 4180 has it, in which users' text stays text when a spreadsheet opens it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dprof::report {

/// A cell of text: valid UTF-8, quoted if need be, and with an apostrophe before anything that a
/// spreadsheet would run as a formula. Numbers need no such care and are cells as they are.
std::string csv_text(std::string_view text);

/// Cells, with commas between them and a newline at the end.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace dprof::report
