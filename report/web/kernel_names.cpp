#include "report/web/kernel_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "trace/names.h"

namespace dprof::report {
namespace {

using Words = std::vector<std::string_view>;

constexpr std::size_t kMostVariantWords = 4;

/// Its identifiers and numbers, in order.
Words words_of(std::string_view name) {
  Words words;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= name.size(); ++i) {
    if (i == name.size() ||
        (std::isalnum(static_cast<unsigned char>(name[i])) == 0 && name[i] != '_')) {
      if (i > start) {
        words.push_back(name.substr(start, i - start));
      }
      start = i + 1;
    }
  }
  return words;
}

/// The words that fewest of the names have, in the name's own order. `users` counts those names.
Words rarest_words(const Words& words, const std::map<std::string_view, std::size_t>& users,
                   std::size_t names) {
  Words telling;
  for (const std::string_view word : words) {
    if (users.at(word) < names && std::ranges::count(telling, word) == 0) {
      telling.push_back(word);
    }
  }
  Words rarest = telling;
  std::ranges::stable_sort(rarest, {}, [&](std::string_view word) { return users.at(word); });
  rarest.resize(std::min(rarest.size(), kMostVariantWords));
  std::erase_if(telling, [&](auto word) { return std::ranges::count(rarest, word) == 0; });
  return telling;
}

/// Of names whose rarest words are the same, such as f<2, 4> and f<4, 2, 2>: each one's words from
/// where they part.
void add_first_differences(const std::vector<std::size_t>& twins, const std::vector<Words>& words,
                           std::vector<std::string>& variants) {
  const Words& first = words[twins.front()];
  std::size_t shared = first.size();
  for (const std::size_t twin : twins) {
    const auto differs = std::ranges::mismatch(first, words[twin]).in1;
    shared = std::min<std::size_t>(shared, differs - first.begin());
  }
  std::map<std::string, int> taken;
  for (const std::size_t twin : twins) {
    const auto rest = std::span(words[twin]).subspan(shared);
    std::string& variant = variants[twin];
    variant += fmt::format("{}…{}", variant.empty() ? "" : " ",
                           fmt::join(rest.first(std::min(rest.size(), kMostVariantWords)), " "));
    if (const int uses = ++taken[variant]; uses > 1) {
      variant += fmt::format(" ({})", uses);
    }
  }
}

void name_variants(const std::vector<std::size_t>& namesakes, const std::vector<Words>& words,
                   std::vector<std::string>& variants) {
  std::map<std::string_view, std::size_t> users;
  for (const std::size_t i : namesakes) {
    for (const std::string_view word : std::set(words[i].begin(), words[i].end())) {
      ++users[word];
    }
  }
  std::map<std::string, std::vector<std::size_t>> by_variant;
  for (const std::size_t i : namesakes) {
    variants[i] =
        fmt::format("{}", fmt::join(rarest_words(words[i], users, namesakes.size()), " "));
    by_variant[variants[i]].push_back(i);
  }
  for (const auto& [variant, twins] : by_variant) {
    if (twins.size() > 1) {
      add_first_differences(twins, words, variants);
    }
  }
}

}  // namespace

std::string kernel_id_text(StringId full_name) {
  return fmt::format("{:016x}", full_name.value);
}

std::vector<std::string> kernel_variants(std::span<const std::string> full_names) {
  std::vector<Words> words;
  std::map<std::string, std::vector<std::size_t>> by_short_name;
  for (const std::string& name : full_names) {
    by_short_name[short_kernel_name(name)].push_back(words.size());
    words.push_back(words_of(name));
  }
  std::vector<std::string> variants(full_names.size());
  for (const auto& [name, namesakes] : by_short_name) {
    if (namesakes.size() > 1) {
      name_variants(namesakes, words, variants);
    }
  }
  return variants;
}

}  // namespace dprof::report
