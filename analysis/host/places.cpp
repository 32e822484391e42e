#include "analysis/host/places.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "analysis/host/purpose.h"
#include "analysis/host/thread_record.h"
#include "trace/frames.h"
#include "trace/units.h"

namespace dprof::analysis {
namespace {

constexpr std::size_t kMostPlaces = 3;
/// A place is worth naming if it holds this share of the delay.
constexpr double kLeastShareOfDelay = 0.2;
/// A frame leads to the delay if it holds this share of what the frame with the most does.
constexpr double kLeadingShare = 0.6;
/// In standard deviations of sampling: three samples against none.
constexpr double kLeastSignificance = 1.5;

using FrameTimes = std::map<std::string_view, StackTime>;

/// Each frame's time, with that of the frames under it.
FrameTimes inclusive_times(const CodeProfile& profile) {
  FrameTimes times;
  for (const auto& [stack, time] : profile) {
    for (const std::string_view frame : distinct_frames(stack)) {
      times[frame].add(time);
    }
  }
  return times;
}

std::string without_folders(std::string_view text) {
  Frame frame = Frame::read(text);
  frame.file = file_name(frame.file);
  return frame.text();
}

/// Ranks may run copies of one program from different folders, as Ray's workers do. This gives
/// `other` with each frame spelled as it is in `own`.
CodeProfile with_folders_of(const CodeProfile& own, const CodeProfile& other) {
  const FrameTimes own_frames = inclusive_times(own);
  std::map<std::string, std::string_view> spellings;
  for (const auto& [frame, time] : own_frames) {
    spellings.try_emplace(without_folders(frame), frame);
  }
  CodeProfile respelled;
  for (const auto& [stack, time] : other) {
    std::vector<std::string_view> frames = frames_of(stack);
    for (std::string_view& frame : frames) {
      const auto known = spellings.find(without_folders(frame));
      frame = known == spellings.end() || own_frames.contains(frame) ? frame : known->second;
    }
    respelled[fmt::to_string(fmt::join(frames, "\n"))].add(time);
  }
  return respelled;
}

bool is_significant(double ns, double variance) {
  return ns > 0 && ns * ns >= kLeastSignificance * kLeastSignificance * variance;
}

bool holds_frame(const std::string& stack, std::string_view frame) {
  return std::ranges::count(frames_of(stack), frame) > 0;
}

/// The frames from the `first` outwards, up to the user's own.
std::size_t users_frame(const std::vector<std::string_view>& frames, std::size_t first) {
  const auto found =
      std::find_if(frames.begin() + static_cast<std::ptrdiff_t>(first), frames.end(),
                   [](std::string_view frame) { return Frame::read(frame).is_users(); });
  return found == frames.end() ? first : found - frames.begin();
}

Where where_of(const Frame& frame) {
  return {
      .file = std::string(frame.file), .line = frame.line, .function = std::string(frame.function)};
}

/// "torch.save" for a package's plain function, whose name alone says little.
std::string callee_name(const Frame& frame) {
  const std::size_t folder = frame.file.find("-packages/");
  const std::string_view path =
      folder == std::string_view::npos ? "" : frame.file.substr(folder + 10);
  const std::string_view package = path.substr(0, path.find_first_of("/."));
  return package.empty() || frame.function.find('.') != std::string_view::npos
             ? std::string(frame.function)
             : fmt::format("{} of {}", frame.function, package);
}

/// The value that `of` gives for most of the time of the stacks that hold `frame`, or "".
template <class Function>
std::string prevailing(const CodeProfile& profile, std::string_view frame, Function of) {
  std::map<std::string, double> times;
  double total_ns = 0;
  for (const auto& [stack, time] : profile) {
    const std::vector<std::string_view> frames = frames_of(stack);
    if (const auto found = std::ranges::find(frames, frame); found != frames.end()) {
      times[of(frames, static_cast<std::size_t>(found - frames.begin()))] += time.ns;
      total_ns += time.ns;
    }
  }
  const auto most =
      std::ranges::max_element(times, {}, [](const auto& each) { return each.second; });
  return most != times.end() && 2 * most->second > total_ns ? most->first : "";
}

/// Names what runs under `frame`: the outermost function with a purpose, or else the one it calls.
void name_call(const CodeProfile& profile, std::string_view frame, Place& place) {
  const std::string purposeful = prevailing(profile, frame, [](const auto& frames, std::size_t at) {
    while (at-- > 0) {
      if (Frame callee = Frame::read(frames[at]); !purpose_of(callee).empty()) {
        callee.line = 0;
        return callee.text();
      }
    }
    return std::string();
  });
  if (!purposeful.empty()) {
    place.call = callee_name(Frame::read(purposeful));
    place.purpose = purpose_of(Frame::read(purposeful));
    return;
  }
  place.call = prevailing(profile, frame, [](const auto& frames, std::size_t at) {
    return at == 0 ? "" : callee_name(Frame::read(frames[at - 1]));
  });
}

/// The frames that lead to most of a rank's time over the usual, or none.
std::set<std::string_view> leading_frames(const CodeComparison& comparison) {
  FrameTimes own = inclusive_times(comparison.own);
  FrameTimes usual = inclusive_times(comparison.usual);
  std::map<std::string_view, double> excess_ns;
  double most_ns = 0;
  for (const auto& [frame, late] : inclusive_times(comparison.late)) {
    const double over_ns = own[frame].ns - usual[frame].ns;
    if (is_significant(over_ns, own[frame].variance + usual[frame].variance)) {
      most_ns = std::max(most_ns, excess_ns[frame] = std::min(late.ns, over_ns));
    }
  }
  std::set<std::string_view> leading;
  for (const auto& [frame, ns] : excess_ns) {
    if (ns >= kLeadingShare * most_ns && most_ns >= kLeastShareOfDelay * comparison.delay_ns) {
      leading.insert(frame);
    }
  }
  return leading;
}

/// Also gives the innermost leading frame, whose stacks are that place's.
std::pair<Place, std::string> place_of(const CodeComparison& comparison,
                                       const std::set<std::string_view>& leading) {
  const auto leads = [&](std::string_view frame) { return leading.contains(frame); };
  const std::string& stack =
      std::ranges::max_element(comparison.late, {}, [&](const auto& each) {
        return std::pair(std::ranges::count_if(distinct_frames(each.first), leads), each.second.ns);
      })->first;
  const std::vector<std::string_view> frames = frames_of(stack);
  const std::size_t tip = std::ranges::find_if(frames, leads) - frames.begin();
  const std::size_t user = users_frame(frames, tip);
  // A script that hands its loop to a framework is at one line throughout, on every rank.
  std::size_t timed = user;
  while (!leads(frames[timed])) {
    --timed;
  }
  Place place{.where = where_of(Frame::read(frames[user])),
              .stack = stack,
              .time = inclusive_times(comparison.own)[frames[timed]],
              .usual_ns = inclusive_times(comparison.usual)[frames[timed]].ns};
  name_call(comparison.late, frames[timed], place);
  // The user's code may itself run within a loader or an evaluation.
  for (std::size_t at = timed; at < frames.size(); ++at) {
    const std::string_view purpose = leads(frames[at]) ? purpose_of(Frame::read(frames[at])) : "";
    place.purpose = purpose.empty() ? place.purpose : purpose;
  }
  return {place, std::string(frames[timed])};
}

}  // namespace

std::string Place::describe() const {
  const std::string_view file = file_name(where.file);
  std::string text = where.line ? fmt::format("{}:{}", file, *where.line) : "";
  if (where.function != "<module>") {
    text += fmt::format("{}`{}`", text.empty() ? "" : ", in ", where.function);
  }
  const std::size_t of = call.find(" of ");
  return printable(call.empty() ? text
                                : fmt::format("{}, calling `{}`{}", text, call.substr(0, of),
                                              of == std::string::npos ? "" : call.substr(of)));
}

std::vector<Place> find_delaying_places(CodeComparison comparison) {
  comparison.usual = with_folders_of(comparison.own, comparison.usual);
  std::vector<Place> places;
  while (places.size() < kMostPlaces) {
    const std::set<std::string_view> leading = leading_frames(comparison);
    if (leading.empty()) {
      break;
    }
    const auto [place, frame] = place_of(comparison, leading);
    places.push_back(place);
    for (CodeProfile* profile : {&comparison.late, &comparison.own, &comparison.usual}) {
      std::erase_if(*profile, [&, &named = frame](const auto& each) {
        return holds_frame(each.first, named);
      });
    }
  }
  return places;
}

std::optional<Place> find_busiest_place(const CodeProfile& profile) {
  std::map<std::string_view, CodeProfile> by_line;
  FrameTimes times;
  for (const auto& [stack, time] : profile) {
    if (const std::vector<std::string_view> frames = frames_of(stack); !frames.empty()) {
      const std::string_view line = frames[users_frame(frames, 0)];
      by_line[line][stack] = time;
      times[line].add(time);
    }
  }
  const auto busiest =
      std::ranges::max_element(times, {}, [](const auto& each) { return each.second.ns; });
  if (busiest == times.end() || !is_significant(busiest->second.ns, busiest->second.variance)) {
    return std::nullopt;
  }
  const CodeProfile& stacks = by_line[busiest->first];
  Place place{
      .where = where_of(Frame::read(busiest->first)),
      .stack = std::ranges::max_element(stacks, {}, [](const auto& each) { return each.second.ns; })
                   ->first,
      .time = busiest->second};
  name_call(stacks, busiest->first, place);
  for (const std::string_view frame : frames_of(place.stack)) {
    const Frame outer = Frame::read(frame);
    const bool tells = place.purpose.empty() && (frame == busiest->first || !outer.is_users());
    place.purpose = tells ? purpose_of(outer) : place.purpose;
  }
  return place;
}

Place place_in(const std::string& stack) {
  return find_busiest_place({{stack, {.ns = 1}}}).value_or(Place{});
}

}  // namespace dprof::analysis
