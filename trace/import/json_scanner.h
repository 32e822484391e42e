// A pull scanner for the JSON that profilers write, which a strict parser would reject whole for
// one stray quote, and whose times are too fine for a double. It allocates nothing and never
// throws: after an error, `failed` is true and every call returns at once.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace dprof::import {

/// Must follow the scanned text in memory. Quotes stop every loop, so none needs a bounds check.
constexpr std::string_view kJsonPadding = R"("""""""""""""""""""""""""""""""")";
/// Arrays and objects nested deeper than this count as damage.
constexpr int kMaxJsonDepth = 64;

/// `text` × 10^`decimals`, rounded to the nearest integer. Null unless it is a number that fits.
std::optional<std::int64_t> parse_decimal(std::string_view text, int decimals = 0);

struct DecodedString {
  std::string text;  ///< Valid UTF-8, of at most kMaxStringBytes.
  bool repaired = false;
};

/// Undoes the escapes in what `JsonScanner::string` gave. One bad escape shows that the writer
/// escaped nothing, so then every backslash stands for itself.
DecodedString decode_json_string(std::string_view raw);

class JsonScanner {
 public:
  enum class Quotes : std::uint8_t {
    kEscaped,
    kRaw,  ///< A string value ends only at a quote that is followed by plausible JSON.
  };

  explicit JsonScanner(std::string_view padded, Quotes quotes = Quotes::kEscaped)
      : at_(padded.data()), end_(padded.data() + padded.size()), quotes_(quotes) {}

  bool failed() const { return failed_; }
  /// Whether it failed only for want of more text.
  bool ran_out() const { return ran_out_; }
  /// Whether it passed over a bare word that JSON lacks, such as `inf`.
  bool met_bare_word() const { return met_bare_word_; }
  const char* position() const { return at_; }
  /// Goes back to an earlier `position`.
  void seek(const char* position) { at_ = failed_ ? end_ : position; }
  void fail();

  /// The next character that is not white space.
  char peek() {
    const char* at = at_;
    while (static_cast<unsigned char>(*at) <= ' ') {
      ++at;
    }
    at_ = at;
    return *at;
  }
  bool at_end() { return peek() == '"' && at_ >= end_; }

  bool take(char punctuation) {
    if (peek() != punctuation) {
      return false;
    }
    ++at_;
    return true;
  }

  void expect(char punctuation) {
    if (!take(punctuation)) {
      fail();
    }
  }

  /// Reads a key and its colon.
  std::string_view key() {
    if (peek() != '"') {
      fail();
      return {};
    }
    const std::string_view text = escaped_string();
    expect(':');
    return text;
  }

  /// A string as written between its quotes, or the text of any other value.
  std::string_view string() {
    if (peek() != '"') {
      return skip();
    }
    return quotes_ == Quotes::kEscaped ? escaped_string() : raw_string();
  }

  /// The next value as `parse_decimal` reads it, be it a number or a string.
  std::optional<std::int64_t> number() {
    std::optional<std::int64_t> value;
    number(value);
    return value;
  }

  /// For the inner loop, where returning an optional through the stack stalls the processor.
  void number(std::optional<std::int64_t>& into, int decimals = 0) {
    peek();
    const char* at = at_;
    std::uint64_t value = 0;
    for (; is_digit(*at); ++at) {
      value = value * 10 + (*at - '0');
    }
    const auto whole_digits = at - at_;
    at += *at == '.' ? 1 : 0;
    for (int place = 0; place < decimals; ++place) {
      value = value * 10 + (is_digit(*at) ? *at++ - '0' : 0);
    }
    constexpr int kDigitsThatFit = 19;
    if (whole_digits == 0 || whole_digits + decimals > kDigitsThatFit || value > INT64_MAX ||
        !ends_word(*at)) {
      into = parse_decimal(string(), decimals);
      return;
    }
    at_ = at;
    into = static_cast<std::int64_t>(value);
  }

  /// Passes over a value and returns its text.
  std::string_view skip();
  /// Passes over the members left in an object, up to its closing brace, if they hold no object or
  /// escape. It checks only that their quotes pair up, which is several times faster than `skip`.
  bool skip_flat_members();

  /// Reads an object. `on_member(key)` must read or skip the value.
  template <class OnMember>
  void object(OnMember on_member) {
    sequence('{', '}', [&] { on_member(key()); });
  }

  /// Reads an array. `on_element()` must read or skip the value.
  template <class OnElement>
  void array(OnElement on_element) {
    sequence('[', ']', on_element);
  }

 private:
  static constexpr int kBlockBytes = 16;

  static bool is_digit(char letter) { return static_cast<unsigned char>(letter - '0') < 10; }
  static bool ends_word(char letter) {
    return letter == ',' || static_cast<unsigned char>(letter) <= ' ' || letter == '}' ||
           letter == ']' || letter == '"';
  }

  /// A bit for each byte of the block at `at` that is one of `Letters`.
  template <char... Letters>
  static unsigned find_in_block(const char* at) {
#ifdef __SSE2__
    const __m128i block = _mm_loadu_si128(reinterpret_cast<const __m128i*>(at));
    return _mm_movemask_epi8((_mm_cmpeq_epi8(block, _mm_set1_epi8(Letters)) | ...));
#else
    unsigned found = 0;
    for (int i = 0; i < kBlockBytes; ++i) {
      found |= static_cast<unsigned>(((at[i] == Letters) || ...)) << i;
    }
    return found;
#endif
  }

  template <class OnItem>
  void sequence(char open, char close, OnItem on_item) {
    if (++depth_ > kMaxJsonDepth) {
      fail();
    }
    expect(open);
    while (!failed_ && peek() != close) {
      on_item();
      if (!take(',')) {
        break;
      }
    }
    expect(close);
    --depth_;
  }

  std::string_view escaped_string() {
    const char* const start = at_ + 1;
    const char* at = start;
    while (true) {
      const unsigned found = find_in_block<'"', '\\'>(at);
      if (found == 0) {
        at += kBlockBytes;
        continue;
      }
      at += std::countr_zero(found);
      if (*at == '"') {
        break;
      }
      at += 2;
    }
    at_ = at + 1;
    if (at >= end_) {
      fail();
      return {};
    }
    return {start, static_cast<std::size_t>(at - start)};
  }

  std::string_view raw_string();
  bool closes_raw_string(const char* quote) const;
  void skip_word();

  const char* at_;
  const char* end_;
  int depth_ = 0;
  Quotes quotes_;
  bool in_array_ = false;
  bool failed_ = false;
  bool ran_out_ = false;
  bool met_bare_word_ = false;
};

}  // namespace dprof::import
