#include "aggregator/live/black_box.h"

#include <algorithm>
#include <system_error>

namespace dprof::aggregator {
namespace {

using analysis::Excerpt;
using analysis::History;

/// A report analyses each of them again, and the index lists them.
constexpr std::size_t kMostOfKind = 64;

struct Kept {
  History* history = nullptr;
  Excerpt excerpt;
  std::int64_t bytes = 0;
};

std::int64_t bytes_of(const History& history, const Excerpt& excerpt) {
  std::error_code absent;
  const std::uintmax_t size =
      std::filesystem::file_size(history.files.excerpt(excerpt.number), absent);
  return absent ? 0 : static_cast<std::int64_t>(size);
}

void remove_file_of(const History& history, const Excerpt& excerpt) {
  std::error_code absent;
  std::filesystem::remove(history.files.excerpt(excerpt.number), absent);
}

std::int64_t bytes_in(const std::vector<Kept>& all) {
  std::int64_t bytes = 0;
  for (const Kept& kept : all) {
    bytes += kept.bytes;
  }
  return bytes;
}

/// Of typical ones, that whose neighbours are closest, so that the rest stay spread over the run.
/// Of the others, the least interesting, and of equals the oldest.
void drop_one(std::vector<Kept>& of_kind, bool frees_room) {
  const auto worth = [&](const Kept& kept) {
    const bool is_inner = &kept != &of_kind.front() && &kept != &of_kind.back();
    double interest = kept.excerpt.interest;
    if (kept.excerpt.kind == Excerpt::Kind::kTypical) {
      interest =
          is_inner
              ? std::abs((&kept)[1].excerpt.iterations.start - (&kept)[-1].excerpt.iterations.start)
              : std::numeric_limits<double>::max();
    }
    return std::pair(frees_room && kept.bytes == 0, interest);
  };
  const auto least = std::ranges::min_element(of_kind, {}, worth);
  remove_file_of(*least->history, least->excerpt);
  std::erase_if(least->history->excerpts,
                [&](const Excerpt& each) { return each.number == least->excerpt.number; });
  of_kind.erase(least);
}

}  // namespace

void BlackBox::spare(const ChunkHeader& header, std::string_view chunk, std::int64_t room_bytes) {
  const HistoryKeeper::Source* source = keeper_.source_of(header.process);
  for (History& history : keeper_.histories()) {
    if (source == nullptr || source->attempt.value_or(history.attempt) != history.attempt) {
      continue;
    }
    const auto copy_fails = [&](const Excerpt& excerpt) {
      try {
        history.files.append_to_excerpt(excerpt.number, chunk);
        return bytes_of(history, excerpt) > room_bytes;
      } catch (const std::system_error&) {
        return true;
      }
    };
    std::erase_if(history.excerpts, [&](const Excerpt& excerpt) {
      const auto needed = excerpt.by_clock.find(source->clock);
      const bool is_lost = needed != excerpt.by_clock.end() && header.first <= needed->second.end &&
                           header.last >= needed->second.start && copy_fails(excerpt);
      if (is_lost) {
        remove_file_of(history, excerpt);
      }
      return is_lost;
    });
  }
}

void BlackBox::fit(std::int64_t room_bytes) {
  std::map<Excerpt::Kind, std::vector<Kept>> by_kind;
  std::int64_t bytes = 0;
  for (History& history : keeper_.histories()) {
    for (const Excerpt& excerpt : history.excerpts) {
      by_kind[excerpt.kind].push_back({&history, excerpt, bytes_of(history, excerpt)});
      bytes += by_kind[excerpt.kind].back().bytes;
    }
  }
  while (bytes > std::max<std::int64_t>(room_bytes, 0)) {
    // A fault is rarer than a typical step, and so is given twice the room.
    const auto weight = [](const auto& entry) {
      return bytes_in(entry.second) * (entry.first == Excerpt::Kind::kTypical ? 2 : 1);
    };
    std::vector<Kept>& largest = std::ranges::max_element(by_kind, {}, weight)->second;
    bytes -= bytes_in(largest);
    drop_one(largest, true);
    bytes += bytes_in(largest);
  }
  for (auto& [kind, all] : by_kind) {
    while (all.size() > kMostOfKind) {
      drop_one(all, false);
    }
  }
}

}  // namespace dprof::aggregator
