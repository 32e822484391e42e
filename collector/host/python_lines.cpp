#include "collector/host/python_lines.h"

namespace dprof::collector {
namespace {

/// Pairs of bytes: the length of a stretch of code, and the change of line at its start.
std::optional<int> line_in_pairs(std::string_view table, std::int64_t line, std::int64_t byte) {
  constexpr std::int8_t kNoLine = -128;
  for (; table.size() >= 2; table.remove_prefix(2)) {
    const auto change = static_cast<std::int8_t>(table[1]);
    line += change == kNoLine ? 0 : change;
    if ((byte -= static_cast<std::uint8_t>(table[0])) < 0) {
      return static_cast<int>(line);
    }
  }
  return std::nullopt;
}

/// Six bits a byte, lowest first, with the sign in the lowest bit.
std::int64_t signed_varint(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t index = 0; index < bytes.size() && index < 6; ++index) {
    value |= static_cast<std::uint64_t>(bytes[index] & 63) << 6 * index;
    if ((bytes[index] & 64) == 0) {
      break;
    }
  }
  const auto size = static_cast<std::int64_t>(value >> 1);
  return (value & 1) != 0 ? -size : size;
}

/// Only an entry's first byte has its top bit set. It holds the entry's form and its length.
std::optional<int> line_in_locations(std::string_view table, std::int64_t line, std::int64_t unit) {
  constexpr int kSameLine = 10;
  constexpr int kWithoutColumns = 13;
  constexpr int kLongForm = 14;
  for (std::size_t at = 0; at < table.size(); ++at) {
    const auto first = static_cast<std::uint8_t>(table[at]);
    if (first < 128) {
      continue;
    }
    if (const int form = first >> 3 & 15; form == kWithoutColumns || form == kLongForm) {
      line += signed_varint(table.substr(at + 1));
    } else if (form > kSameLine && form < kWithoutColumns) {
      line += form - kSameLine;
    }
    if ((unit -= (first & 7) + 1) < 0) {
      return static_cast<int>(line);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<int> python_line(std::uint32_t version, std::string_view table, int first_line,
                               std::int64_t instruction) {
  return version == 310 ? line_in_pairs(table, first_line, 2 * instruction)
                        : line_in_locations(table, first_line, instruction);
}

}  // namespace dprof::collector
