#include "analysis/reduce/unmatched_communication.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "trace/names.h"

namespace dprof::analysis {
namespace {

/// Lower case, with "_" before each word: "oneshotAllReduce" gives "_oneshot_all_reduce".
std::string as_words(std::string_view identifier) {
  std::string words = "_";
  unsigned char previous = '_';
  for (const unsigned char letter : identifier) {
    if (std::isupper(letter) != 0 && std::isupper(previous) == 0 && previous != '_') {
      words += '_';
    }
    words += static_cast<char>(std::tolower(letter));
    previous = letter;
  }
  return words;
}

bool speaks_of_communication(std::string_view identifier) {
  // Each begins a word, so that "small_reduce" is none of them.
  static constexpr std::array kPhrases{
      "_allreduce",      "_all_reduce", "_allgather",  "_all_gather", "_reducescatter",
      "_reduce_scatter", "_alltoall",   "_all_to_all", "_all2all",    "_a2a",
      "_sendrecv",       "_send_recv",  "_barrier",    "_nvshmem",    "_userbuffer",
      "_kuserbuffer"};
  const std::string words = as_words(identifier);
  return std::ranges::any_of(
      kPhrases, [&](const char* phrase) { return words.find(phrase) != std::string::npos; });
}

}  // namespace

std::string communication_identifier(std::string_view kernel_name) {
  std::string found;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t end = 0; end <= kernel_name.size(); ++end) {
    const unsigned char letter = end < kernel_name.size() ? kernel_name[end] : ' ';
    if (std::isalnum(letter) != 0 || letter == '_') {
      continue;
    }
    const std::string_view identifier = kernel_name.substr(start, end - start);
    if (depth == 0 && speaks_of_communication(identifier)) {
      found = identifier;
    }
    depth += letter == '<' || letter == '(' ? 1 : 0;
    depth -= letter == '>' || letter == ')' ? 1 : 0;
    start = end + 1;
  }
  return found;
}

LocalStretches* UnmatchedCommunicationLog::find(StringId kernel_name, const StringTable& strings) {
  const auto [known, is_new] = kernels_.try_emplace(kernel_name);
  if (is_new) {
    const std::string identifier = communication_identifier(strings[kernel_name]);
    known->second = identifier.empty() ? nullptr : &summary_.unmatched_communication[identifier];
  }
  return known->second;
}

void UnmatchedCommunicationLog::add_ranges(const Batch& batch) {
  for (const Range& range : batch.ranges) {
    std::optional<bool>& is_gloo = is_gloo_[range.name.value];
    if (is_gloo ? *is_gloo : is_gloo.emplace(batch.strings[range.name].starts_with(kGlooPrefix))) {
      extend(summary_.unmatched_communication[std::string(kGlooPrefix)], {range.start, range.end});
    }
  }
}

void UnmatchedCommunicationLog::finish() {
  for (auto& [name, stretches] : summary_.unmatched_communication) {
    stretches = united(std::move(stretches));
  }
}

}  // namespace dprof::analysis
