// The secret that an aggregator shares with its wrappers and clients.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace dprof::transport {

struct Key {
  std::array<unsigned char, 32> bytes{};

  static Key random();
  /// From 64 hexadecimal digits, with any white space around them.
  static std::optional<Key> parse(std::string_view text);
  std::string text() const;

  /// An independent key for each `purpose`, so that no two protocols share one.
  Key derive(std::string_view purpose) const;
};

/// `file` unless it is empty; else $DPROF_KEY; else $DPROF_KEY_FILE; else ~/.config/dprof/key.
/// Throws InputError if there is none, or if other users can read the file.
Key load_key(const std::filesystem::path& file);

struct ServerKey {
  Key key;
  std::filesystem::path file;  ///< Empty if the key came from the environment.
};

/// As `load_key`, but a file that does not exist is created, for its owner only.
ServerKey load_or_create_key(const std::filesystem::path& file);

constexpr std::size_t kTokenDigits = 32;

/// Random hexadecimal digits.
std::string random_token();

}  // namespace dprof::transport
