// The few services of the operating system that every sampler needs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/types.h"

namespace dprof::collector {

Nanos thread_cpu_time();

/// A whole file of /proc or /sys without its trailing white space. Null if it cannot be read.
std::optional<std::string> read_kernel_file(const std::string& path);
/// The names in a directory, sorted; none if it cannot be read.
std::vector<std::string> list_directory(const std::string& path);
/// Null unless the whole text is one number.
std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base = 10);
/// The pieces that are not empty.
std::vector<std::string_view> split(std::string_view text, char separator);

}  // namespace dprof::collector
