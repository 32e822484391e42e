#include "report/web/search_index.h"

#include <algorithm>
#include <mutex>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "report/perfetto/protobuf.h"
#include "trace/parallel.h"

namespace dprof::report {
namespace {

/// Longer lists take fewer records, and longer to decode.
constexpr std::size_t kStartsPerList = 256;

struct NameRecord {
  StringId kernel;  ///< Its full name, if it is a kernel's.
  std::size_t text_offset = 0;
  std::size_t text_size = 0;
};

struct StartListRecord {
  Nanos first_ns = 0;
  Nanos last_ns = 0;
  std::size_t offset = 0;
  std::uint32_t count = 0;
  std::uint32_t name = 0;
  std::uint32_t group = 0;
};

std::string in_lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

/// Iterations and the critical path only repeat the names of other slices.
bool is_searched(const Track& track) {
  return track.section >= Section::kGpu;
}

StringId kernel_of(const Slice& slice) {
  const auto* kernel = std::get_if<const Kernel*>(&slice.source);
  return kernel != nullptr ? (*kernel)->name : StringId{};
}

std::string searched_text(const Slice& slice) {
  std::string text(slice.full_name());
  if (text.find(slice.name) == std::string::npos) {
    text.append("\n").append(slice.name);
  }
  return in_lower_case(std::move(text));
}

bool is_wanted(const SearchQuery& query, std::string_view lowered_query, StringId kernel,
               std::string_view text) {
  return query.kernel ? kernel == *query.kernel
                      : text.find(lowered_query) != std::string_view::npos;
}

Nanos take_varint(const char*& bytes) {
  Nanos value = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<unsigned char>(*bytes++);
    value |= Nanos{byte & 127} << shift;
    if (byte < 128) {
      return value;
    }
  }
}

/// Thread-safe.
class SearchFiles {
 public:
  explicit SearchFiles(const RecordFolder& folder)
      : names_(folder.file("names")),
        texts_(folder.file("texts")),
        lists_(folder.file("lists")),
        starts_(folder.file("starts")) {}

  std::uint32_t number_of(const Slice& slice) {
    const std::lock_guard lock(mutex_);
    const auto [entry, is_new] = numbers_.try_emplace(slice.name_key(), numbers_.size());
    if (is_new) {
      const std::string text = searched_text(slice);
      names_.append(NameRecord{kernel_of(slice), text_bytes_, text.size()});
      texts_.append(std::span<const char>(text));
      text_bytes_ += text.size();
    }
    return entry->second;
  }

  /// Empties `starts`.
  void add(std::uint32_t name, std::uint32_t group, std::vector<Nanos>& starts) {
    if (starts.empty()) {
      return;
    }
    std::ranges::sort(starts);
    std::string bytes;
    Nanos previous = starts.front();
    for (const Nanos start : starts) {
      append_varint(bytes, start - std::exchange(previous, start));
    }
    const std::lock_guard lock(mutex_);
    lists_.append(StartListRecord{starts.front(), starts.back(), start_bytes_,
                                  static_cast<std::uint32_t>(starts.size()), name, group});
    starts_.append(std::span<const char>(bytes));
    start_bytes_ += bytes.size();
    starts.clear();
  }

  void close() {
    for (RecordWriter* file : {&names_, &texts_, &lists_, &starts_}) {
      file->close();
    }
  }

 private:
  std::mutex mutex_;
  RecordWriter names_;
  RecordWriter texts_;
  RecordWriter lists_;
  RecordWriter starts_;
  std::unordered_map<std::uint64_t, std::uint32_t> numbers_;
  std::size_t text_bytes_ = 0;
  std::size_t start_bytes_ = 0;
};

void index_group(const Timeline& timeline, std::uint32_t group, SearchFiles& files) {
  struct OpenList {
    std::uint32_t name = 0;
    std::vector<Nanos> starts;
  };
  std::unordered_map<std::uint64_t, OpenList> lists;
  const AlignedInterval extent = timeline.overlay().extent();
  const auto add = [&](const Track& track, const Slice& slice) {
    if (!is_searched(track) || slice.interval.start < extent.start) {
      return;
    }
    const auto [entry, is_new] = lists.try_emplace(slice.name_key());
    OpenList& list = entry->second;
    if (is_new) {
      list.name = files.number_of(slice);
    }
    list.starts.push_back(slice.interval.start - extent.start);
    if (list.starts.size() == kStartsPerList) {
      files.add(list.name, group, list.starts);
    }
  };
  timeline.for_each_slice(timeline.groups()[group], {extent.start, extent.end + 1}, add);
  for (auto& [key, list] : lists) {
    files.add(list.name, group, list.starts);
  }
}

/// Keeps the match that is nearest to a cursor on one side of it.
class NearestMatch {
 public:
  NearestMatch(const Timeline& timeline, const SearchQuery& query, SearchCursor from,
               Direction direction)
      : timeline_(timeline),
        query_(query),
        lowered_(in_lower_case(query.text)),
        from_(from.start_ns, from.group, from.tie),
        is_on_(direction == Direction::kOn) {}

  const std::optional<SearchMatch>& match() const { return match_; }

  /// Considers the group's slices that start within that.
  void read(std::uint32_t group, AlignedInterval within) {
    std::unordered_map<Nanos, std::int64_t> ties;
    const auto consider = [&](const Track& track, const Slice& slice) {
      const AlignedTime start = slice.interval.start;
      if (start < within.start || start >= within.end || !is_searched(track) || !matches(slice)) {
        return;
      }
      const Nanos start_ns = start - timeline_.overlay().extent().start;
      const Order order(start_ns, group, ties[start_ns]++);
      if (precedes(from_, order) && (!match_ || precedes(order, nearest_))) {
        nearest_ = order;
        match_ = {{group, track.name, std::string(slice.name), slice.interval}, std::get<2>(order)};
      }
    };
    timeline_.for_each_slice(timeline_.groups()[group], within, consider);
  }

 private:
  using Order = std::tuple<Nanos, std::uint32_t, std::int64_t>;

  bool precedes(const Order& a, const Order& b) const { return is_on_ ? a < b : a > b; }

  bool matches(const Slice& slice) {
    const auto [known, is_new] = by_name_.try_emplace(slice.name_key());
    if (is_new) {
      known->second = is_wanted(query_, lowered_, kernel_of(slice), searched_text(slice));
    }
    return known->second;
  }

  const Timeline& timeline_;
  const SearchQuery& query_;
  std::string lowered_;
  Order from_;
  bool is_on_;
  std::unordered_map<std::uint64_t, bool> by_name_;
  Order nearest_;
  std::optional<SearchMatch> match_;
};

}  // namespace

std::optional<SearchMatch> scan_for_match(const Timeline& timeline, const SearchQuery& query,
                                          SearchCursor from, Direction direction,
                                          std::chrono::milliseconds patience) {
  // Reading one group's stretch cannot be interrupted, so it is kept to a small part of a second.
  constexpr std::size_t kMostEventsInStretch = 50'000;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  const AlignedInterval extent = timeline.overlay().extent();
  const std::vector<Group>& groups = timeline.groups();
  const bool is_on = direction == Direction::kOn;
  NearestMatch nearest(timeline, query, from, direction);
  const AlignedTime cursor = extent.start + std::min(from.start_ns, extent.length());
  AlignedInterval left =
      is_on ? AlignedInterval{cursor, extent.end + 1} : AlignedInterval{extent.start, cursor + 1};
  while (left.length() > 0 && !nearest.match()) {
    AlignedInterval stretch = left;
    for (const Group& group : groups) {
      while (group.kind == GroupKind::kRank && stretch.length() > kMicrosecond &&
             timeline.estimate_events(group, stretch) > kMostEventsInStretch) {
        (is_on ? stretch.end : stretch.start) = stretch.start + stretch.length() / 2;
      }
    }
    for (std::size_t turn = 0; turn < groups.size(); ++turn) {
      if (std::chrono::steady_clock::now() > deadline) {
        return nearest.match();
      }
      const auto group = static_cast<std::uint32_t>((from.group + turn) % groups.size());
      if (groups[group].kind == GroupKind::kRank) {
        nearest.read(group, stretch);
      }
    }
    (is_on ? left.start : left.end) = is_on ? stretch.end : stretch.start;
  }
  return nearest.match();
}

void write_search_index(const Timeline& timeline, const RecordFolder& folder) {
  SearchFiles files(folder);
  parallel_for(timeline.groups().size(), [&](std::size_t group) {
    if (timeline.groups()[group].kind == GroupKind::kRank) {
      index_group(timeline, group, files);
    }
  });
  files.close();
}

/// How the matches lie around one position.
struct SearchIndex::Tally {
  Position position;
  std::int64_t before = 0;
  std::int64_t at = 0;
  std::int64_t total = 0;
  std::optional<Position> previous;
  std::optional<Position> next;

  /// `nearest` stands for `count` matches, which are all on its side of the position.
  void add(Position nearest, std::int64_t count) {
    total += count;
    if (nearest < position) {
      before += count;
      previous = std::max(previous.value_or(nearest), nearest);
    } else if (nearest > position) {
      next = std::min(next.value_or(nearest), nearest);
    } else {
      at += count;
    }
  }
};

SearchIndex::SearchIndex(const Timeline& timeline, const RecordFolder& folder)
    : timeline_(timeline),
      names_(folder.file("names")),
      texts_(folder.file("texts")),
      lists_(folder.file("lists")),
      starts_(folder.file("starts")) {}

std::vector<bool> SearchIndex::matching_names(const SearchQuery& query) const {
  const std::string lowered = in_lower_case(query.text);
  const std::string_view texts(texts_.as<char>().data(), texts_.as<char>().size());
  std::vector<bool> matches;
  for (const NameRecord& name : names_.as<NameRecord>()) {
    matches.push_back(
        is_wanted(query, lowered, name.kernel, texts.substr(name.text_offset, name.text_size)));
  }
  return matches;
}

SearchIndex::Tally SearchIndex::tally(const std::vector<bool>& names, const NumberSet& groups,
                                      Position at) const {
  Tally sums{at};
  for (const StartListRecord& list : lists_.as<StartListRecord>()) {
    if (!names[list.name] || !groups.contains(list.group)) {
      continue;
    }
    if (const Position last{list.last_ns, list.group}; last < at) {
      sums.add(last, list.count);
      continue;
    }
    const char* bytes = starts_.as<char>().data() + list.offset;
    Position match{list.first_ns, list.group};
    for (std::int64_t left = list.count; left > 0; --left) {
      match.first += take_varint(bytes);
      if (match > at) {
        sums.add(match, left);
        break;
      }
      sums.add(match, 1);
    }
  }
  return sums;
}

SlicePlace SearchIndex::place_of(const SearchQuery& query, Position at, std::int64_t tie) const {
  const std::string lowered = in_lower_case(query.text);
  const AlignedTime start = timeline_.overlay().extent().start + at.first;
  SlicePlace place{.group = at.second, .interval = {start, start}};
  std::int64_t passed = 0;
  const auto consider = [&](const Track& track, const Slice& slice) {
    if (is_searched(track) && slice.interval.start == start &&
        is_wanted(query, lowered, kernel_of(slice), searched_text(slice)) && passed++ <= tie) {
      place = {at.second, track.name, std::string(slice.name), slice.interval};
    }
  };
  timeline_.for_each_slice(timeline_.groups().at(at.second), {start, start + 1}, consider);
  return place;
}

std::optional<SearchMatch> SearchIndex::step(const SearchQuery& query, SearchCursor from,
                                             Direction direction) const {
  const std::vector<bool> names = matching_names(query);
  const auto match = [&](const Tally& around, std::int64_t tie) {
    return SearchMatch{place_of(query, around.position, tie), tie, around.before + tie + 1,
                       around.total};
  };
  const Tally here = tally(names, query.groups, {from.start_ns, from.group});
  const std::int64_t tie = from.tie + (direction == Direction::kOn ? 1 : -1);
  if (tie >= 0 && tie < here.at) {
    return match(here, tie);
  }
  const std::optional<Position> beyond = direction == Direction::kOn ? here.next : here.previous;
  if (!beyond) {
    return std::nullopt;
  }
  const Tally there = tally(names, query.groups, *beyond);
  return match(there, direction == Direction::kOn ? 0 : there.at - 1);
}

}  // namespace dprof::report
