#include "trace/import/json_scanner.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "trace/chunk.h"
#include "trace/import/as_name.h"

namespace dprof::import {
namespace {

constexpr std::string_view kDigits = "0123456789";

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  text.remove_prefix(digits.size());
  return digits;
}

bool take_letter(std::string_view& text, std::string_view letters) {
  const bool found = !text.empty() && letters.find(text[0]) != std::string_view::npos;
  text.remove_prefix(found ? 1 : 0);
  return found;
}

/// The unit of the `\uXXXX` at the start of `text`.
std::optional<char32_t> unicode_escape(std::string_view text) {
  unsigned unit = 0;
  if (text.size() < 6 || !text.starts_with("\\u") ||
      std::from_chars(&text[2], text.data() + 6, unit, 16).ptr != text.data() + 6) {
    return std::nullopt;
  }
  return unit;
}

/// Appends the character that starts with the UTF-16 unit `first`. Returns how many units it took.
std::size_t append_utf16_units(char32_t first, char32_t second, std::string& utf8) {
  const bool is_pair = first >> 10 == 0xD800 >> 10 && second >> 10 == 0xDC00 >> 10;
  char32_t point = first;
  if (is_pair) {
    point = 0x10000 + ((first & 0x3FF) << 10 | (second & 0x3FF));
  } else if (first >> 11 == 0xD800 >> 11) {
    point = U'\uFFFD';
  }
  constexpr unsigned kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
  const int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  utf8 += static_cast<char>(kLeads[trailing] | point >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i) {
    utf8 += static_cast<char>(0x80 | (point >> 6 * i & 0x3F));
  }
  return is_pair ? 2 : 1;
}

std::optional<std::string> unescape(std::string_view raw) {
  constexpr std::string_view kEscapes = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  std::string text;
  while (true) {
    const std::string_view plain = raw.substr(0, raw.find('\\'));
    text += plain;
    raw.remove_prefix(plain.size());
    if (raw.empty()) {
      return text;
    }
    if (const auto unit = unicode_escape(raw)) {
      const char32_t next = unicode_escape(raw.substr(6)).value_or(0);
      raw.remove_prefix(6 * append_utf16_units(*unit, next, text));
      continue;
    }
    const std::size_t which = raw.size() > 1 ? kEscapes.find(raw[1]) : std::string_view::npos;
    if (which == std::string_view::npos) {
      return std::nullopt;
    }
    text += kMeanings[which];
    raw.remove_prefix(2);
  }
}

}  // namespace

std::optional<std::int64_t> parse_decimal(std::string_view text, int decimals) {
  const bool negative = text.starts_with('-');
  take_letter(text, "+-");
  const std::string_view whole = take_digits(text);
  const std::string_view fraction = take_letter(text, ".") ? take_digits(text) : "";
  std::int16_t exponent = 0;
  if (take_letter(text, "eE")) {
    take_letter(text, "+");
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), exponent);
    if (error != std::errc{}) {
      return std::nullopt;
    }
    text.remove_prefix(end - text.data());
  }
  if (!text.empty() || whole.size() + fraction.size() == 0) {
    return std::nullopt;
  }

  const auto digit = [&](std::size_t at) {
    if (at < whole.size()) {
      return whole[at] - '0';
    }
    return at - whole.size() < fraction.size() ? fraction[at - whole.size()] - '0' : 0;
  };
  const std::int64_t kept = std::ssize(whole) + exponent + decimals;
  std::int64_t value = 0;
  for (std::int64_t at = 0; at < kept; ++at) {
    if (value > (INT64_MAX - 1 - digit(at)) / 10) {
      return std::nullopt;
    }
    value = value * 10 + digit(at);
  }
  value += kept >= 0 && digit(kept) >= 5 ? 1 : 0;
  return negative ? -value : value;
}

DecodedString decode_json_string(std::string_view raw) {
  const bool is_plain = std::all_of(raw.begin(), raw.end(), [](unsigned char letter) {
    return letter >= ' ' && letter < 0x80 && letter != '\\';
  });
  if (is_plain && raw.size() <= kMaxStringBytes) {
    return {.text = std::string(raw)};
  }
  const std::optional<std::string> unescaped = unescape(raw);
  const std::string_view text = unescaped ? *unescaped : raw;
  std::string valid = as_name(text);
  const bool has_control =
      std::any_of(raw.begin(), raw.end(), [](unsigned char letter) { return letter < ' '; });
  const bool repaired = !unescaped || has_control || valid != text;
  return {.text = std::move(valid), .repaired = repaired};
}

void JsonScanner::fail() {
  if (!failed_) {
    ran_out_ = at_ >= end_;
  }
  failed_ = true;
  at_ = end_;
}

std::string_view JsonScanner::skip() {
  const char first = peek();
  const char* const start = at_;
  const bool was_in_array = in_array_;
  if (first == '"') {
    string();
  } else if (first == '{') {
    in_array_ = false;
    object([&](std::string_view) { skip(); });
  } else if (first == '[') {
    in_array_ = true;
    array([&] { skip(); });
  } else {
    skip_word();
  }
  in_array_ = was_in_array;
  return failed_ ? std::string_view{} : std::string_view(start, at_ - start);
}

void JsonScanner::skip_word() {
  const char* at = at_;
  while (!ends_word(*at) && *at != '{') {
    ++at;
  }
  const std::string_view word(at_, at - at_);
  at_ = at;
  if (word.empty()) {
    fail();
  } else if (!is_digit(word.back()) && word != "true" && word != "false" && word != "null") {
    met_bare_word_ = true;
  }
}

bool JsonScanner::skip_flat_members() {
  if (quotes_ == Quotes::kRaw) {
    return false;
  }
  unsigned quotes = 0;
  for (const char* at = at_; at < end_; at += kBlockBytes) {
    const unsigned stops = find_in_block<'{', '}', '\\'>(at);
    const unsigned before_first_stop = (stops - 1) & ~stops;
    quotes ^= find_in_block<'"'>(at) & before_first_stop;
    if (stops != 0) {
      at += std::countr_zero(stops);
      if (*at != '}' || __builtin_parity(quotes) != 0) {
        return false;
      }
      at_ = at;
      return true;
    }
  }
  return false;
}

std::string_view JsonScanner::raw_string() {
  const char* const start = at_ + 1;
  for (const char* at = start; at < end_; ++at) {
    if (*at == '"' && closes_raw_string(at)) {
      at_ = at + 1;
      return {start, static_cast<std::size_t>(at - start)};
    }
  }
  at_ = end_;
  fail();
  return {};
}

bool JsonScanner::closes_raw_string(const char* quote) const {
  JsonScanner rest(std::string_view(quote + 1, end_));
  if (in_array_) {
    return rest.take(']') || (rest.take(',') && (rest.peek() == '"' || rest.peek() == '['));
  }
  if (rest.take('}')) {
    return rest.at_end() || rest.take(',') || rest.take('}') || rest.take(']');
  }
  rest.expect(',');
  rest.key();
  return !rest.failed();
}

}  // namespace dprof::import
