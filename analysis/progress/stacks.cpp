#include "analysis/progress/stacks.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/host/places.h"
#include "trace/frames.h"
#include "trace/units.h"

namespace dprof::analysis {
namespace {

/// A rank that is killed may unwind or clean up first, so its place is its usual one in this time.
constexpr Nanos kLastStretchNs = 3 * kSecond;
constexpr std::size_t kMostFramesShown = 8;

/// The user's frames, with the innermost one and those that the user's code calls.
std::string outline(const std::string& stack) {
  const std::vector<std::string_view> frames = frames_of(stack);
  std::vector<std::string> shown;
  for (std::size_t at = 0; at < frames.size() && shown.size() < kMostFramesShown; ++at) {
    Frame frame = Frame::read(frames[at]);
    if (at == 0 || frame.is_users() ||
        (at + 1 < frames.size() && Frame::read(frames[at + 1]).is_users())) {
      frame.file = file_name(frame.file);
      shown.push_back(frame.text());
    }
  }
  return printable(fmt::to_string(fmt::join(shown, " < ")));
}

}  // namespace

std::optional<Place> last_place(const Process& process) {
  const std::optional<LocalInterval> extent = process.extent();
  if (!extent || process.role != ProcessRole::kRank || !process.rank) {
    return std::nullopt;
  }
  CodeProfile profile;
  add_code_profile(process, {{extent->end - kLastStretchNs, extent->end}}, profile);
  return find_busiest_place(profile);
}

void add_stacks(const Run& run, Finding& hang) {
  std::map<Rank, Place> places;
  for (const Process& process : run.processes) {
    if (std::optional<Place> place = last_place(process)) {
      places[process.rank.value_or(Rank{})] = std::move(*place);
    }
  }
  std::map<std::string, std::vector<Rank>> alike;
  for (const auto& [rank, place] : places) {
    alike[outline(place.stack)].push_back(rank);
  }
  std::vector<std::pair<std::string, std::vector<Rank>>> groups(alike.begin(), alike.end());
  // The odd ones out come first.
  std::ranges::stable_sort(groups, {}, [&](const auto& group) {
    return std::pair(std::ranges::find_first_of(group.second, hang.ranks) == group.second.end(),
                     group.second.size());
  });
  std::vector<std::string> lines;
  lines.reserve(groups.size());
  for (const auto& [stack, ranks] : groups) {
    lines.push_back(fmt::format("{} {}: {}",
                                ranks.size() == 1 ? "the stack of rank" : "the stack of ranks",
                                format_ranks(ranks), stack));
  }
  hang.evidence.insert(hang.evidence.begin(), lines.begin(), lines.end());
  if (const auto first = hang.ranks.empty() ? places.end() : places.find(hang.ranks.front());
      first != places.end()) {
    hang.where = first->second.where;
    hang.message +=
        fmt::format(" Rank {} was last at {}.", first->first.value, first->second.describe());
  }
}

}  // namespace dprof::analysis
