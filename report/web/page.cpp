#include "report/web/page.h"

#include <fmt/format.h>
#include <zlib.h>

#include <map>

#include "trace/units.h"

namespace dprof::report {
namespace {

std::string html_text(std::string_view text) {
  std::string escaped;
  for (const char c : valid_utf8(text)) {
    if (c == '<' || c == '>' || c == '&' || c == '"' || c == '\0') {
      escaped += fmt::format("&#{};", int{c});
    } else {
      escaped += c;
    }
  }
  return escaped;
}

/// Replaces each {{name}} in one pass, so that no value is searched in its turn.
std::string fill_slots(std::string_view form,
                       const std::map<std::string_view, std::string_view>& values) {
  std::string page;
  for (std::size_t open = 0; (open = form.find("{{")) != std::string_view::npos;) {
    const std::size_t close = form.find("}}", open);
    page += form.substr(0, open);
    page += values.at(form.substr(open + 2, close - open - 2));
    form.remove_prefix(close + 2);
  }
  return page += form;
}

/// With its parent folder, but no more: a page is passed around.
std::filesystem::path last_two_names(const std::filesystem::path& input) {
  std::error_code unknown;
  std::filesystem::path path = std::filesystem::absolute(input, unknown).lexically_normal();
  path = path.has_filename() ? path : path.parent_path();
  return path.parent_path().filename() / path.filename();
}

}  // namespace

std::string render_page(const PageHeading& heading, std::string_view summary,
                        std::string_view data) {
  std::string_view form;
  std::string style;
  std::string modules;
  for (const PageFile& file : page_files()) {
    if (file.name.ends_with(".js")) {
      modules += fmt::format(R"({}"dprof/{}":"data:text/javascript;base64,{}")",
                             modules.empty() ? "" : ",\n", file.name, base64(file.text));
    } else if (file.name.ends_with(".css")) {
      style += file.text;
    } else {
      form = file.text;
    }
  }
  const std::filesystem::path input = last_two_names(heading.input);
  const std::string title = input.filename() == heading.name
                                ? heading.name
                                : fmt::format("{} ({})", heading.name, input.filename().string());
  return fill_slots(form, {{"title", html_text(title)},
                           {"input", html_text(input.string())},
                           {"summary", html_text(summary)},
                           {"style", style},
                           {"modules", "{" + modules + "}"},
                           {"data", data}});
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  text.reserve(bytes.size() / 3 * 4 + 4);
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::size_t count = std::min<std::size_t>(3, bytes.size() - at);
    std::uint32_t bits = 0;
    for (std::size_t i = 0; i < 3; ++i) {
      bits = bits << 8 | (i < count ? static_cast<unsigned char>(bytes[at + i]) : 0);
    }
    for (std::size_t i = 0; i < 4; ++i) {
      text += i <= count ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
    }
  }
  return text;
}

std::string gzip(std::string_view bytes, Effort effort) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream{};
  if (deflateInit2(&stream, effort == Effort::kQuick ? Z_BEST_SPEED : Z_DEFAULT_COMPRESSION,
                   Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace dprof::report
