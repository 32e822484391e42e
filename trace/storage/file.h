// An open file, read and written at explicit offsets.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

namespace dprof::storage {

class File {
 public:
  /// `flags` are those of open(2). If that fails, `is_open` is false and errno says why.
  File(const std::filesystem::path& path, int flags);
  /// Opens `name` in an open directory, wherever that has been moved since.
  File(const File& directory, const std::filesystem::path& name, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  bool is_open() const { return descriptor_ >= 0; }
  std::uint64_t size() const;
  /// Replaces `into` with up to `bytes` bytes: fewer at the file's end or after an error.
  void read(std::uint64_t offset, std::size_t bytes, std::string& into) const;
  /// Writes all of `bytes`, or cuts the file back to `offset` and returns errno.
  int write(std::uint64_t offset, std::string_view bytes) const;

 private:
  int descriptor_;
};

/// Writes a file so that a reader finds either all of it, or all of the one that it replaces.
std::error_code replace_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace dprof::storage
