#include "trace/import/text_window.h"

#include <fmt/format.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>

#include "trace/errors.h"
#include "trace/import/json_scanner.h"

namespace dprof::import {
namespace {

/// Small enough that the text is still in the core's cache when it is scanned.
constexpr std::size_t kReadBytes = std::size_t{256} << 10;
/// zlib copies a read through its own buffer unless the read is at least twice as large.
constexpr unsigned kZlibBufferBytes = 32U << 10;

}  // namespace

TextWindow::TextWindow(const std::filesystem::path& path,
                       std::function<void(std::uint64_t)> on_read)
    : file_(gzopen(path.c_str(), "rbe")), on_read_(std::move(on_read)) {
  if (file_ == nullptr) {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
  }
  gzbuffer(file_, kZlibBufferBytes);
  extend();
  detect_encoding();
}

TextWindow::~TextWindow() {
  gzclose(file_);
}

bool TextWindow::is_compressed() const {
  return gzdirect(file_) == 0;
}

std::size_t TextWindow::read_raw(char* into, std::size_t bytes) {
  const int got = gzread(file_, into, static_cast<unsigned>(bytes));
  if (got < static_cast<int>(bytes)) {
    ended_ = true;
    int code = Z_OK;
    gzerror(file_, &code);
    if (code == Z_ERRNO) {
      error_ = std::strerror(errno);
    } else if (code != Z_OK) {
      error_ = code == Z_BUF_ERROR ? "its gzip data is cut off" : "its gzip data is damaged";
    }
  }
  const auto position = gzoffset(file_);
  if (on_read_ && position > 0) {
    on_read_(position - reported_bytes_);
    reported_bytes_ = position;
  }
  return got < 0 ? 0 : got;
}

void TextWindow::detect_encoding() {
  const std::string_view start = text();
  if (start.starts_with("\xEF\xBB\xBF")) {
    consume(3);
    return;
  }
  // Without a mark, the first character tells: JSON starts with an ASCII one.
  if (start.size() < 2 || (start[0] == '\0' && start[1] == '\0')) {
    return;
  }
  if (start.starts_with("\xFF\xFE") || start[1] == '\0') {
    encoding_ = Encoding::kUtf16Little;
  } else if (start.starts_with("\xFE\xFF") || start[0] == '\0') {
    encoding_ = Encoding::kUtf16Big;
  } else {
    return;
  }
  undecoded_ = start.substr(start[0] == '\0' || start[1] == '\0' ? 0 : 2);
  end_ = 0;
  append_utf16();
}

void TextWindow::append_utf16() {
  const std::size_t high = encoding_ == Encoding::kUtf16Big ? 0 : 1;
  const auto unit = [&](std::size_t at) -> char32_t {
    return static_cast<unsigned char>(undecoded_[at + high]) << 8 |
           static_cast<unsigned char>(undecoded_[at + 1 - high]);
  };
  buffer_.resize(end_);
  // The last unit waits for the next read, which may hold the other half of its pair.
  const std::size_t needed = ended_ ? 2 : 4;
  std::size_t at = 0;
  while (at + needed <= undecoded_.size()) {
    const char32_t next = at + 4 <= undecoded_.size() ? unit(at + 2) : 0;
    at += 2 * append_utf16_units(unit(at), next, buffer_);
  }
  undecoded_.erase(0, at);
  end_ = buffer_.size();
  buffer_.append(kJsonPadding);
}

bool TextWindow::extend() {
  if (ended_) {
    return false;
  }
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  discarded_ += begin_;
  end_ -= begin_;
  begin_ = 0;

  // Doubling keeps it linear to scan a large value again after each extension.
  const std::size_t wanted = std::max(kReadBytes, end_);
  if (encoding_ == Encoding::kUtf8) {
    buffer_.resize(std::max(buffer_.size(), end_ + wanted + kJsonPadding.size()));
    end_ += read_raw(&buffer_[end_], wanted);
    kJsonPadding.copy(&buffer_[end_], kJsonPadding.size());
  } else {
    const std::size_t kept = undecoded_.size();
    undecoded_.resize(kept + wanted);
    undecoded_.resize(kept + read_raw(&undecoded_[kept], wanted));
    append_utf16();
  }
  return true;
}

}  // namespace dprof::import
