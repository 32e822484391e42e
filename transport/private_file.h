// Small files that hold a secret, and so belong to their owner alone.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace dprof::transport {

/// The file appears whole or not at all. If another process creates it first, that one's stands.
/// Throws InputError.
void create_private_file(const std::filesystem::path& path, std::string_view text);

/// Throws InputError if it is missing, is another user's, or is open to others.
std::string read_private_file(const std::filesystem::path& path);

}  // namespace dprof::transport
