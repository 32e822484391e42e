#include "analysis/model/wording.h"

#include <fmt/format.h>

#include <array>
#include <cctype>
#include <csignal>
#include <cstring>
#include <set>

#include "trace/frames.h"
#include "trace/names.h"
#include "trace/units.h"

namespace dprof::analysis {

std::vector<Rank> rank_numbers(const Job& job, const std::vector<RankIndex>& indices) {
  std::set<Rank> ranks;
  for (const RankIndex index : indices) {
    ranks.insert(job.ranks[index].rank);
  }
  return {ranks.begin(), ranks.end()};
}

std::string name_ranks(const std::vector<Rank>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + format_ranks(ranks);
}

std::string name_call(const Signature& signature) {
  const std::string function(to_string(signature.function));
  return signature.bytes > 0 ? function + " of " + format_bytes(signature.bytes) : function;
}

std::string name_place(const Where& where) {
  const std::string line = where.line ? fmt::format(":{}", *where.line) : "";
  return std::string(file_name(where.file)) + line +
         (where.function.empty() ? "" : " in " + where.function);
}

bool is_crash(const Ending& ending) {
  return ending.kind == EndKind::kSignalled &&
         std::ranges::count(std::array{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}, ending.code) > 0;
}

std::string describe_ending(const Ending& ending) {
  return ending.kind == EndKind::kSignalled
             ? fmt::format("ended on signal {} ({})", ending.code, strsignal(ending.code))
             : fmt::format("exited with status {}", ending.code);
}

std::string capitalised(std::string text) {
  if (!text.empty()) {
    text.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(text.front())));
  }
  return text;
}

}  // namespace dprof::analysis
