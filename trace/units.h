// Quantities as people write and read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "trace/types.h"

namespace dprof {

std::string format_duration(Nanos ns);         ///< Three figures: "40.2 ms".
std::string format_bytes(std::int64_t bytes);  ///< "1.50 MiB"
std::string format_count(std::int64_t count);  ///< "1,024"
/// "1 rank", "1,024 ranks"
std::string counted(std::size_t count, std::string_view noun);
/// Ascending numbers as "0-3,7", cut short with "…" after `most_runs` runs.
std::string format_numbers(const std::vector<int>& numbers, std::size_t most_runs = 8);
std::string format_ranks(const std::vector<Rank>& ranks, std::size_t most_runs = 8);

/// A user's text made safe for one line of a terminal: control characters and bad UTF-8 replaced.
std::string printable(std::string_view text);
/// The text with each byte that is not part of valid UTF-8 replaced by U+FFFD.
std::string valid_utf8(std::string_view text);

// These throw UsageError, naming `option`.
Nanos parse_duration(std::string_view text, std::string_view option);      ///< "5", "1.5s", "200ms"
std::int64_t parse_bytes(std::string_view text, std::string_view option);  ///< "512M", "10GiB"

/// A choice of ranks or iterations, such as "0-3,7,12-". The default one holds every number.
class NumberSet {
 public:
  static NumberSet parse(std::string_view text, std::string_view option);
  bool is_everything() const { return runs_.empty(); }
  bool contains(std::int64_t number) const;

 private:
  struct Span {
    std::int64_t first;
    std::int64_t last;
  };
  std::vector<Span> runs_;
};

}  // namespace dprof
