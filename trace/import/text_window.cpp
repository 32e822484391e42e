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

/// iconv's name for it, or null. JSON starts with two ASCII characters, so it needs no mark.
const char* utf16_encoding_of(std::string_view start) {
  const auto has_zeros_from = [&](std::size_t high) {
    return start.size() >= 4 && start[high] == '\0' && start[high + 2] == '\0' &&
           start[1 - high] != '\0' && start[3 - high] != '\0';
  };
  return start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ? "UTF-16"
         : has_zeros_from(1)                                            ? "UTF-16LE"
         : has_zeros_from(0)                                            ? "UTF-16BE"
                                                                        : nullptr;
}

}  // namespace

TextWindow::TextWindow(const std::filesystem::path& path,
                       std::function<void(std::uint64_t)> on_read)
    : file_(gzopen(path.c_str(), "rbe")), on_read_(std::move(on_read)) {
  if (file_ == nullptr) {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
  }
  gzbuffer(file_, kZlibBufferBytes);
  extend();
  choose_encoding();
}

TextWindow::~TextWindow() {
  gzclose(file_);
  if (from_utf16_) {
    iconv_close(*from_utf16_);
  }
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

void TextWindow::choose_encoding() {
  if (text().starts_with("\xEF\xBB\xBF")) {
    consume(3);
  } else if (const char* encoding = utf16_encoding_of(text())) {
    undecoded_ = text();
    end_ = 0;
    const iconv_t converter = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<std::intptr_t>(converter) == -1) {
      ended_ = true;
      error_ = "this system's iconv cannot read UTF-16; save it as UTF-8";
      kJsonPadding.copy(buffer_.data(), kJsonPadding.size());
      return;
    }
    from_utf16_ = converter;
    append_utf16();
  }
}

/// A character that a read has split stays in `undecoded_` until the next.
void TextWindow::append_utf16() {
  char* from = undecoded_.data();
  std::size_t left = undecoded_.size();
  std::size_t room = 2 * left;
  buffer_.resize(end_ + room);
  char* into = buffer_.data() + end_;
  while (iconv(*from_utf16_, &from, &left, &into, &room) == SIZE_MAX && errno == EILSEQ) {
    // Half of a surrogate pair, which costs one character and not the rest of the file.
    constexpr std::string_view kReplacement = "\uFFFD";
    into += kReplacement.copy(into, room);
    room -= kReplacement.size();
    from += 2;
    left -= 2;
  }
  undecoded_.erase(0, undecoded_.size() - left);
  end_ = buffer_.size() - room;
  buffer_.replace(end_, room, kJsonPadding);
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
  if (!from_utf16_) {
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
