#include "report/text/wrap.h"

#include <algorithm>

namespace dprof::report {
namespace {

bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) != 0x80;
}

}  // namespace

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  bool in_colour_code = false;
  for (const char byte : text) {
    in_colour_code = in_colour_code || byte == '\x1b';
    width += !in_colour_code && starts_character(byte) ? 1 : 0;
    in_colour_code = in_colour_code && byte != 'm';
  }
  return width;
}

std::string ellipsised(std::string_view text, std::size_t columns) {
  if (display_width(text) <= columns) {
    return std::string(text);
  }
  std::size_t end = 0;
  for (std::size_t width = 0; end < text.size(); ++end) {
    if (starts_character(text[end]) && ++width >= columns) {
      break;
    }
  }
  return std::string(text.substr(0, end)) + "…";
}

std::string wrap(std::string_view text, std::size_t columns, const std::string& prefix) {
  const std::size_t indent = display_width(prefix);
  const std::string line_break = "\n" + std::string(indent, ' ');
  std::string lines = prefix;
  std::size_t column = indent;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = std::min(text.size(), text.find_first_of(" \n", at));
    const std::string_view word = text.substr(at, end - at);
    const std::size_t width = display_width(word);
    if (at > 0 && (text[at - 1] == '\n' || (column > indent && column + 1 + width > columns))) {
      lines += line_break;
      column = indent;
    } else if (at > 0) {
      lines += ' ';
      column += 1;
    }
    lines += word;
    column += width;
    at = end + 1;
  }
  return lines + "\n";
}

}  // namespace dprof::report
