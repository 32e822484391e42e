// Finds an instruction's line in a code object's `co_linetable`.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace dprof::collector {

/// `instruction` counts two-byte units. Null if it lies past the table. One that the compiler made
/// up has the line before it. `version` is 310 for Python 3.10.
std::optional<int> python_line(std::uint32_t version, std::string_view table, int first_line,
                               std::int64_t instruction);

}  // namespace dprof::collector
