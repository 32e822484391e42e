#include "launch/wrap/capture/step_finder.h"

#include <algorithm>
#include <tuple>

namespace dprof::launch {
namespace {

/// An inner range repeats first. After this long, the one around it has repeated too, or is
/// slow enough to be seen open.
constexpr Nanos kTimeToChoose = kSecond;
/// Bounds memory in a program whose ranges all have different names.
constexpr std::size_t kMostCandidates = 4096;

std::string without_number(std::string_view name) {
  const std::size_t last = name.find_last_not_of("0123456789 #:=_-");
  return std::string(last == std::string_view::npos ? name : name.substr(0, last + 1));
}

bool sounds_like_step(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name.ends_with("step") || name.ends_with("iter") || name.ends_with("iteration");
}

bool may_mark_step(const Range& range, const StringTable& strings) {
  const std::string& domain = strings[range.domain];
  if (range.kind == RangeKind::kAnnotation) {
    return domain != "pytorch" || strings[range.name].starts_with("iteration");
  }
  return (range.kind == RangeKind::kNvtx || range.kind == RangeKind::kNvtxStartEnd) &&
         domain != "NCCL";
}

}  // namespace

StepFinder::StepFinder(const std::string& name) : chosen_(without_number(name)) {}

std::vector<LocalInterval> StepFinder::observe(const Batch& rows, const OpenRanges& open,
                                               LocalTime now, bool is_last) {
  const auto candidate_for = [&](const std::string& name) -> Candidate* {
    const std::string stem = without_number(name);
    const bool has_room = candidates_.size() < kMostCandidates || candidates_.contains(stem);
    return (chosen_.empty() ? has_room : stem == chosen_) ? &candidates_[stem] : nullptr;
  };
  for (const Range& range : rows.ranges) {
    Candidate* candidate =
        may_mark_step(range, rows.strings) ? candidate_for(rows.strings[range.name]) : nullptr;
    if (candidate != nullptr) {
      candidate->steps.push_back({range.start, range.end});
      candidate->total_ns += range.end - range.start;
      candidate->is_from_python_hook = rows.strings[range.domain] == "pytorch";
      if (++candidate->finished == 2) {
        choose_at_ = std::min(choose_at_, now + kTimeToChoose);
      }
    }
  }
  for (const collector::OpenNvtxRange& range : open) {
    Candidate* candidate = range.domain != "NCCL" ? candidate_for(range.name) : nullptr;
    const LocalInterval step{range.start, LocalTime::max()};
    if (candidate != nullptr && (candidate->steps.empty() || candidate->steps.back() != step)) {
      candidate->steps.push_back(step);
    }
  }

  if (chosen_.empty() && (is_last || now >= choose_at_)) {
    choose();
  }
  if (chosen_.empty()) {
    return {};
  }
  std::vector<LocalInterval> steps = std::move(candidates_[chosen_].steps);
  candidates_.clear();
  std::ranges::stable_sort(steps, {}, &LocalInterval::start);
  return steps;
}

/// Of ranges that nest, the outermost covers the most time.
void StepFinder::choose() {
  std::tuple<bool, bool, Nanos> best{false, false, 0};
  for (const auto& [name, candidate] : candidates_) {
    if (candidate.finished < 2 && !sounds_like_step(name)) {
      continue;
    }
    // A step that takes seconds has not ended yet.
    const Nanos covered = candidate.finished == 0 ? LocalTime::max().ns : candidate.total_ns;
    const std::tuple merit(name == "ProfilerStep", !candidate.is_from_python_hook, covered);
    if (merit > best) {
      best = merit;
      chosen_ = name;
    }
  }
}

}  // namespace dprof::launch
