#include "transport/key.h"

#include <fmt/format.h>
#include <sodium.h>

#include <cstdlib>

#include "trace/errors.h"
#include "transport/private_file.h"

namespace dprof::transport {
namespace {

void start_sodium() {
  if (sodium_init() < 0) {
    throw InputError("libsodium cannot start: the system has no source of randomness");
  }
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Empty if the key is in the environment itself.
std::filesystem::path choose_key_file(const std::filesystem::path& given) {
  if (!given.empty() || !variable("DPROF_KEY").empty()) {
    return given;
  }
  if (const std::string file = variable("DPROF_KEY_FILE"); !file.empty()) {
    return file;
  }
  return std::filesystem::path(variable("HOME")) / ".config/dprof/key";
}

}  // namespace

Key Key::random() {
  start_sodium();
  Key key;
  randombytes_buf(key.bytes.data(), key.bytes.size());
  return key;
}

std::optional<Key> Key::parse(std::string_view text) {
  Key key;
  std::size_t size = 0;
  if (sodium_hex2bin(key.bytes.data(), key.bytes.size(), text.data(), text.size(), " \t\r\n", &size,
                     nullptr) != 0 ||
      size != key.bytes.size()) {
    return std::nullopt;
  }
  return key;
}

std::string Key::text() const {
  std::string digits(2 * bytes.size(), '\0');
  sodium_bin2hex(digits.data(), digits.size() + 1, bytes.data(), bytes.size());
  return digits;
}

Key Key::derive(std::string_view purpose) const {
  start_sodium();
  Key derived;
  crypto_generichash(derived.bytes.data(), derived.bytes.size(),
                     reinterpret_cast<const unsigned char*>(purpose.data()), purpose.size(),
                     bytes.data(), bytes.size());
  return derived;
}

Key load_key(const std::filesystem::path& file) {
  const std::filesystem::path chosen = choose_key_file(file);
  std::error_code ignored;
  if (!chosen.empty() && !std::filesystem::exists(chosen, ignored)) {
    throw InputError(fmt::format(
        "there is no key at {}; give the file that dprof serve made with --key-file, or its text "
        "in DPROF_KEY",
        chosen.string()));
  }
  if (const auto key =
          Key::parse(chosen.empty() ? variable("DPROF_KEY") : read_private_file(chosen))) {
    return *key;
  }
  throw InputError(fmt::format("{} does not hold a key, which is 64 hexadecimal digits",
                               chosen.empty() ? "DPROF_KEY" : chosen.string()));
}

ServerKey load_or_create_key(const std::filesystem::path& file) {
  const std::filesystem::path chosen = choose_key_file(file);
  std::error_code ignored;
  if (!chosen.empty() && !std::filesystem::exists(chosen, ignored)) {
    std::filesystem::create_directories(chosen.parent_path(), ignored);
    create_private_file(chosen, Key::random().text() + "\n");
  }
  return {load_key(chosen), chosen};
}

std::string random_token() {
  return Key::random().text().substr(0, kTokenDigits);
}

}  // namespace dprof::transport
