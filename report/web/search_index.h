// When each name occurs on each rank, so that a search counts and orders the matches of a whole run
// without reading its events.
//
// Matches are ordered by start, then by group, then as the timeline gives them. The index holds
// the starts in lists, each of one name on one group, as varints of their differences. A search
// decodes only the lists that reach across the moment from which it looks.
#pragma once

#include <chrono>

#include "report/timeline/launches.h"

namespace dprof::report {

struct SearchQuery {
  std::string text;                ///< Part of a short or a full name, in any letter case.
  std::optional<StringId> kernel;  ///< Instead of `text`: the kernels with just this full name.
  NumberSet groups;
};

/// A place in the order of matches. There need not be a match at it.
struct SearchCursor {
  Nanos start_ns = 0;  ///< From the run's start.
  std::uint32_t group = 0;
  std::int64_t tie = 0;  ///< Counts the group's matches with this start, from 0.
};

struct SearchMatch {
  SlicePlace place;
  std::int64_t tie = 0;
  std::int64_t number = 0;  ///< From 1.
  std::int64_t total = 0;
};

enum class Direction : std::uint8_t { kOn, kBack };

/// A match beyond the cursor, found without the index by reading outwards for about `patience`. It
/// is the nearest if there was time to read all groups that far. It has no number and no total.
std::optional<SearchMatch> scan_for_match(const Timeline& timeline, const SearchQuery& query,
                                          SearchCursor from, Direction direction,
                                          std::chrono::milliseconds patience);

void write_search_index(const Timeline& timeline, const RecordFolder& folder);

/// Thread-safe. `timeline` must outlive it.
class SearchIndex {
 public:
  /// Throws InputError.
  SearchIndex(const Timeline& timeline, const RecordFolder& folder);

  /// The match after the cursor, or the one before it. Null if there is none on that side.
  std::optional<SearchMatch> step(const SearchQuery& query, SearchCursor from,
                                  Direction direction) const;

 private:
  using Position = std::pair<Nanos, std::uint32_t>;  ///< A start and a group.
  struct Tally;

  std::vector<bool> matching_names(const SearchQuery& query) const;
  Tally tally(const std::vector<bool>& names, const NumberSet& groups, Position at) const;
  SlicePlace place_of(const SearchQuery& query, Position at, std::int64_t tie) const;

  const Timeline& timeline_;
  MappedFile names_;
  MappedFile texts_;
  MappedFile lists_;
  MappedFile starts_;
};

}  // namespace dprof::report
