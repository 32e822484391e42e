#include "trace/import/json_scanner.h"

#include <gtest/gtest.h>

#include "trace/chunk.h"
#include "trace/import/json_object.h"

namespace dprof::import {
namespace {

std::optional<std::int64_t> scanned_ns(const std::string& microseconds) {
  const std::string padded = microseconds + "," + std::string(kJsonPadding);
  JsonScanner scanner(std::string_view(padded).substr(0, microseconds.size() + 1));
  std::optional<std::int64_t> ns;
  scanner.number(ns, 3);
  return ns;
}

TEST(JsonNumbers, AreExactWhereADoubleIsNot) {
  EXPECT_EQ(scanned_ns("1700000000000000.001"), 1700000000000000001);
  EXPECT_EQ(scanned_ns("\"1700000000000000.002\""), 1700000000000000002);
  EXPECT_EQ(scanned_ns("1.7000000000000000030e+15"), 1700000000000000003);
  EXPECT_EQ(scanned_ns("12.5"), 12500);
  EXPECT_EQ(scanned_ns("-3"), -3000);
  EXPECT_EQ(scanned_ns("1e-3"), 1);
}

TEST(JsonNumbers, RoundWhatAFloatPrinterAdded) {
  EXPECT_EQ(scanned_ns("0.30000000000000004"), 300);
  EXPECT_EQ(scanned_ns("2.9999999999999996"), 3000);
}

TEST(JsonNumbers, AreNullWhenTheyAreNoneOrDoNotFit) {
  for (const char* text : {"inf", "-nan", "null", "\"\"", "9223372036854775808", "1e999",
                           "9999999999999999.999", "1e99999", "[1]", "1.2.3"}) {
    EXPECT_EQ(scanned_ns(text), std::nullopt) << text;
  }
}

TEST(JsonStrings, EscapesAreUndone) {
  const DecodedString decoded = decode_json_string(R"(a\"b\\c\n\u00e9\ud83d\ude00\ud800)");
  EXPECT_EQ(decoded.text, "a\"b\\c\né😀\uFFFD");
  EXPECT_FALSE(decoded.repaired);
}

TEST(JsonStrings, OneBadEscapeMakesEveryBackslashLiteral) {
  const DecodedString decoded = decode_json_string(R"(C:\new\cuda\x.py)");
  EXPECT_EQ(decoded.text, R"(C:\new\cuda\x.py)");
  EXPECT_TRUE(decoded.repaired);
}

TEST(JsonStrings, AreCutAtTheLimitWhateverTheyHold) {
  for (const char letter : {'a', '\xFF'}) {
    const DecodedString decoded = decode_json_string(std::string(3 * kMaxStringBytes, letter));
    EXPECT_LE(decoded.text.size(), kMaxStringBytes);
    EXPECT_GT(decoded.text.size(), kMaxStringBytes - 3);
    EXPECT_TRUE(decoded.repaired);
  }
}

TEST(JsonNesting, HasALimit) {
  const auto after_nesting = [](std::size_t depth) {
    const std::string nested = std::string(depth, '[') + std::string(depth, ']');
    return JsonObject("{\"a\": " + nested + ", \"b\": 1}").number("b");
  };
  EXPECT_EQ(after_nesting(kMaxJsonDepth - 1), 1);
  EXPECT_EQ(after_nesting(kMaxJsonDepth), std::nullopt);
  EXPECT_EQ(after_nesting(1'000'000), std::nullopt);
}

}  // namespace
}  // namespace dprof::import
