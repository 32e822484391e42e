// A sliding window over a file's text as UTF-8, whether the file is plain or gzipped, in UTF-8 or
// UTF-16, with or without a byte-order mark. The file is read once, so it may be a pipe.
#pragma once

#include <iconv.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

struct gzFile_s;

namespace dprof::import {

class TextWindow {
 public:
  /// Throws InputError if the file cannot be opened. `on_read` hears of each piece of it consumed.
  explicit TextWindow(const std::filesystem::path& path,
                      std::function<void(std::uint64_t)> on_read = {});
  TextWindow(const TextWindow&) = delete;
  TextWindow& operator=(const TextWindow&) = delete;
  ~TextWindow();

  /// The text read and not yet consumed. The padding that JsonScanner needs follows it.
  std::string_view text() const { return {buffer_.data() + begin_, end_ - begin_}; }
  void consume(std::size_t bytes) { begin_ += bytes; }
  /// Makes `text` longer and moves it. False at the end of the file.
  bool extend();

  /// Of the start of `text`, in the decoded text.
  std::uint64_t offset() const { return discarded_ + begin_; }
  bool is_compressed() const;
  /// Why the file ended early: a read error, or gzip data that is cut off or damaged. Else "".
  const std::string& error() const { return error_; }

 private:
  std::size_t read_raw(char* into, std::size_t bytes);
  void choose_encoding();
  void append_utf16();

  gzFile_s* file_;
  std::function<void(std::uint64_t)> on_read_;
  std::uint64_t reported_bytes_ = 0;
  std::optional<iconv_t> from_utf16_;
  std::string undecoded_;
  std::string buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::uint64_t discarded_ = 0;
  bool ended_ = false;
  std::string error_;
};

}  // namespace dprof::import
