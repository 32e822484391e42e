#include "report/web/answers.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <nlohmann/json.hpp>

#include "report/compact_json.h"
#include "report/web/flame.h"
#include "report/web/tile.h"
#include "trace/errors.h"

namespace dprof::report {
namespace {

using Json = nlohmann::ordered_json;

/// Reading more of a rank than this for one screen would make zooming sluggish.
constexpr std::size_t kMostEventsInTile = 150'000;
/// Bounds an answer whatever resolution it asks for. No screen is as wide.
constexpr Nanos kMostSteps = 20'000;
constexpr Nanos kLatestTime = std::numeric_limits<Nanos>::max() / 4;

std::int64_t whole_number(std::string_view text, const char* name, std::int64_t most) {
  std::int64_t number = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0 || number > most) {
    throw UsageError(fmt::format("{} must be a whole number from 0 to {}", name, most));
  }
  return number;
}

Json slice_place_json(const SlicePlace& place, const Timeline& timeline) {
  const AlignedTime origin = timeline.overlay().extent().start;
  return {{"group", place.group},
          {"track", place.track},
          {"start", place.interval.start - origin},
          {"end", place.interval.end - origin},
          {"name", place.name}};
}

StringId kernel_id_in(std::string_view text) {
  StringId id;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id.value, 16);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw UsageError("kernel must be the id that the overview gives it");
  }
  return id;
}

Direction direction_in(const Question& question) {
  return question.text("direction") == "back" ? Direction::kBack : Direction::kOn;
}

SearchQuery query_in(const Question& question) {
  SearchQuery query{.text = question.text("text")};
  if (question.has("kernel")) {
    query.kernel = kernel_id_in(question.text("kernel"));
  }
  return query;
}

SearchCursor cursor_in(const Question& question) {
  return {question.time_ns("from"),
          static_cast<std::uint32_t>(question.index("group", question.timeline().groups().size())),
          static_cast<std::int64_t>(question.index("tie", INT32_MAX))};
}

}  // namespace

std::size_t Question::index(const char* name, std::size_t count) const {
  return whole_number(text(name), name, static_cast<std::int64_t>(count) - 1);
}

Nanos Question::time_ns(const char* name) const {
  return whole_number(text(name), name, kLatestTime);
}

AlignedInterval Question::stretch() const {
  if (time_ns("to") <= time_ns("from")) {
    throw UsageError("to must be later than from");
  }
  const AlignedTime start = timeline().overlay().extent().start;
  return {start + time_ns("from"), start + time_ns("to")};
}

Nanos Question::resolution_ns() const {
  return std::max(time_ns("resolution"), stretch().length() / kMostSteps);
}

std::string answer_activity(const Question& question) {
  const Nanos from_ns = question.time_ns("from");
  const Nanos to_ns = question.time_ns("to");
  const Nanos resolution_ns = question.resolution_ns();
  const NumberSet rows = question.numbers("rows");
  std::string strips;
  for (analysis::RowIndex row = 0; row < question.timeline().overlay().rows().size(); ++row) {
    if (rows.contains(row)) {
      question.analysed().activity().append_strip(row, from_ns, to_ns, resolution_ns, strips);
    }
  }
  if (strips.empty()) {
    throw UsageError("rows names no row of the run");
  }
  return strips;
}

std::string answer_tile(const Question& question) {
  const Timeline& timeline = question.timeline();
  const std::size_t index = question.index("group", timeline.groups().size());
  const Group& group = timeline.groups()[index];
  if (group.kind == GroupKind::kRank &&
      timeline.estimate_events(group, question.stretch()) > kMostEventsInTile) {
    return "null";
  }
  return tile_json(timeline, index, question.stretch(), question.resolution_ns());
}

std::string answer_operation(const Question& question) {
  const Timeline& timeline = question.timeline();
  return operation_json(timeline, question.index("number", timeline.overlay().operations().size()));
}

std::string answer_iteration(const Question& question) {
  const Overlay& overlay = question.timeline().overlay();
  const auto number = static_cast<std::int32_t>(question.index("number", INT32_MAX));
  const auto all = overlay.iterations(AlignedInterval::everything());
  const auto found = std::ranges::lower_bound(all, number, {}, &SpanRecord::iteration);
  if (found == all.end() || found->iteration != number) {
    return "null";
  }
  return compact_json({{"start", found->interval.start - overlay.extent().start},
                       {"end", found->interval.end - overlay.extent().start}});
}

std::string answer_flame(const Question& question) {
  return flame_json(question.timeline(), {question.text("ranks"), question.text("steps")});
}

std::string answer_linked(const Question& question) {
  const Timeline& timeline = question.timeline();
  const AlignedTime origin = timeline.overlay().extent().start;
  Json linked = Json::array();
  for (const SlicePlace& place : linked_by_launch(
           timeline, question.index("group", timeline.groups().size()), question.text("track"),
           {origin + question.time_ns("start"), origin + question.time_ns("end")})) {
    linked.push_back(slice_place_json(place, timeline));
  }
  return compact_json(linked);
}

std::string answer_match(const Question& question) {
  const SearchQuery query = query_in(question);
  const SearchCursor from = cursor_in(question);
  const Direction direction = direction_in(question);
  const SearchIndex& index = question.analysed().search_index();
  std::optional<SearchMatch> match = index.step(query, from, direction);
  if (!match) {
    match = index.step(query, {direction == Direction::kOn ? -1 : kLatestTime}, direction);
  }
  if (!match) {
    return "null";
  }
  Json json = slice_place_json(match->place, question.timeline());
  json["tie"] = match->tie;
  json["number"] = match->number;
  json["total"] = match->total;
  return compact_json(json);
}

std::string answer_scan(const Question& question) {
  constexpr std::chrono::milliseconds kPatience{700};
  const std::optional<SearchMatch> match =
      scan_for_match(question.timeline(), query_in(question), cursor_in(question),
                     direction_in(question), kPatience);
  if (!match) {
    return "null";
  }
  Json json = slice_place_json(match->place, question.timeline());
  json["tie"] = match->tie;
  return compact_json(json);
}

std::string answer_search(const Question& question) {
  const SearchQuery query{.text = question.text("text"), .groups = question.numbers("groups")};
  const Direction direction = direction_in(question);
  // Group 0 is the job's, which has no matches, so this cursor lies between two moments.
  const SearchCursor from{question.time_ns("from") + (direction == Direction::kOn ? 1 : 0)};
  const std::optional<SearchMatch> match =
      question.analysed().search_index().step(query, from, direction);
  if (!match) {
    return "null";
  }
  Json json = slice_place_json(match->place, question.timeline());
  json.erase("name");
  return compact_json(json);
}

}  // namespace dprof::report
