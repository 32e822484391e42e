#include "analysis/history/past.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/history/finding_sums.h"
#include "trace/units.h"

namespace dprof::analysis {
namespace {

/// A quick report reads the last part of the history, what has come since, and some to spare.
constexpr double kPartsInQuickReport = 3;
/// And it takes its figures from at most this many rows of the history: about a second's worth.
constexpr std::int64_t kRowsInQuickReport = 3'000'000;
/// An excerpt's iteration is the history's if their figures agree to this part of its length.
constexpr Nanos kSameLengthOneIn = 100;

double quick_work(const History& history) {
  return kPartsInQuickReport * history.work_of_next_part();
}

/// One point for all shards. Each has come to an iteration of its own, and the furthest counts.
ResumePoint joined_point(const std::vector<History>& histories) {
  ResumePoint joined;
  for (const History& history : histories) {
    joined.iteration = std::max(joined.iteration, history.next.iteration);
    joined.ranks.insert(joined.ranks.end(), history.next.ranks.begin(), history.next.ranks.end());
  }
  std::ranges::sort(joined.ranks, {}, &RankResume::rank);
  return joined;
}

/// The iterations of the excerpts that have events, as ranges that do not touch.
StretchesOn<int> excerpted_iterations(const std::vector<History>& histories) {
  StretchesOn<int> ranges;
  // Each shard has chosen its own, and an iteration needs all of its ranks.
  for (const Excerpt& excerpt :
       histories.size() == 1 ? histories[0].excerpts : std::vector<Excerpt>()) {
    extend(ranges, excerpt.iterations);
  }
  return united(std::move(ranges));
}

bool is_same_iteration(const Iteration& read, const Iteration& summarised) {
  const auto agree = [&](std::optional<Nanos> a, std::optional<Nanos> b) {
    return std::abs(a.value_or(0) - b.value_or(0)) <=
           summarised.interval.length() / kSameLengthOneIn;
  };
  return read.index == summarised.index && read.rows.size() == summarised.rows.size() &&
         read.iteration_class == summarised.iteration_class &&
         agree(read.interval.length(), summarised.interval.length()) &&
         agree(read.mean.compute_ns, summarised.mean.compute_ns) &&
         agree(read.mean.wait_ns, summarised.mean.wait_ns);
}

}  // namespace

RunPart newest_part_of(const std::filesystem::path& directory) {
  std::vector<std::string> warnings;  // Opening the run gives them again.
  const std::vector<History> histories =
      histories_of(read_histories(directory, warnings), warnings);
  if (histories.empty() ||
      static_cast<double>(histories.back().covered.events) <= quick_work(histories.back())) {
    return {};
  }
  const CoveredSegments& covered = histories.back().covered;
  return {.has_segment = [covered](const auto& segment) { return !covered.contains(segment); },
          .unread_events = covered.events};
}

Run newest_part_of(Run run) {
  std::vector<std::string> warnings;  // The analysis gives them again.
  const std::vector<History> histories = histories_of(run.histories, warnings);
  if (std::ranges::count(histories, run.attempt, &History::attempt) != 1) {
    return run;
  }
  const History& history = *std::ranges::find(histories, run.attempt, &History::attempt);
  if (static_cast<double>(run.event_count()) <= quick_work(history)) {
    return run;
  }
  Run part = events_within(run, {.from = history.before_last});
  part.unread_events += static_cast<std::int64_t>(run.event_count() - part.event_count());
  part.histories = std::move(run.histories);
  return part;
}

Past::Past(const Run& run, Scope scope)
    : whole_(run), scope_(std::move(scope)), part_(events_within(run, scope_)) {}

Past::Past(const Run& run, Options options) : whole_(run), options_(std::move(options)) {
  histories_ = histories_of(run.histories, warnings_);
  std::erase_if(histories_, [&](const History& each) {
    return each.attempt != run.attempt || each.parts.empty();
  });
  if (histories_.empty() && !options_.is_quick) {
    return;
  }
  clocks_ = clocks_of(run);
  for (const History& history : histories_) {
    evicted_until_.insert(history.evicted_until.begin(), history.evicted_until.end());
    scope_.earlier.ranks.insert(history.survey.ranks.begin(), history.survey.ranks.end());
    scope_.earlier.lender = history.survey.lender;
  }
  if (!evicted_until_.empty()) {
    scope_.from = first_point_after_eviction().value_or(joined_point(histories_));
  }
  if (!histories_.empty() && histories_.front().iteration_range != options_.iteration_range) {
    if (scope_.from.iteration > 0) {
      warnings_.push_back(fmt::format(
          "the {} evicted iterations were found without this --iteration, and are left out",
          format_count(scope_.from.iteration)));
    }
    histories_.clear();
    scope_.earlier = {};
    scope_.from.iteration = 0;
    for (RankResume& rank : scope_.from.ranks) {
      rank = {rank.rank, rank.read_from, rank.read_from};
    }
  }
  if (options_.is_quick) {
    shorten();
  }
  if (scope_.from.ranks.empty()) {
    histories_.clear();
    scope_.earlier = {};
  }
  if (!scope_.from.ranks.empty() || options_.is_quick) {
    part_ = events_within(run, scope_);
  }
  use_.first_read = scope_.from.iteration;
}

bool Past::is_unevicted(const ResumePoint& point) const {
  return std::ranges::all_of(point.ranks, [&](const RankResume& rank) {
    const std::vector<const Process*> processes = whole_.processes_of(rank.rank);
    const auto evicted =
        processes.empty() ? evicted_until_.end() : evicted_until_.find(processes.front()->clock);
    return evicted == evicted_until_.end() || rank.read_from > evicted->second;
  });
}

std::optional<ResumePoint> Past::first_point_after_eviction() const {
  AlignedTime latest = AlignedTime::min();
  for (const auto& [clock, time] : evicted_until_) {
    latest = std::max(latest, clocks_[clock].to_aligned(time));
  }
  ResumePoint point = joined_point(histories_);
  if (point.iteration == 0) {
    for (RankResume& rank : point.ranks) {
      const std::vector<const Process*> processes = whole_.processes_of(rank.rank);
      const std::string clock = processes.empty() ? "" : processes.front()->clock;
      rank.read_from = rank.core_from =
          std::min(rank.core_from, clocks_[clock].to_local(latest + 1));
    }
    return point;
  }
  const History& history = histories_.front();
  const auto part =
      std::ranges::lower_bound(history.parts, clocks_[history.clock].to_local(latest).ns, {},
                               [](const HistoryPart& each) { return each.interval.end.ns; });
  SummaryReader reader(
      histories_, clocks_,
      (part == history.parts.end() ? history.next.iteration : part->iterations.start) - 2);
  ResumeTracker tracker;
  while (const SummarisedIteration* iteration = reader.next()) {
    tracker.add(*iteration);
    if (iteration->interval.end > latest && is_unevicted(point = tracker.point())) {
      return point;
    }
  }
  return std::nullopt;
}

/// Moves on to the last part of the history, unless all that is left is little enough to read.
void Past::shorten() {
  scope_.most_work = quick_work(histories_.empty() ? History() : histories_.front());
  if (histories_.size() != 1) {
    return;
  }
  const History& history = histories_.front();
  const HistoryPart& last = history.parts.back();
  const double work =
      static_cast<double>(whole_.event_count()) * last.work() / std::max(1.0, last.events);
  if (whole_.unread_events > 0 || work > scope_.most_work) {
    const bool has_last = !history.is_complete && !history.before_last.ranks.empty() &&
                          is_unevicted(history.before_last);
    scope_.from = has_last ? history.before_last : history.next;
    reads_excerpts_ = false;
  }
  std::int64_t rows = 0;
  for (auto part = history.parts.rbegin(); part != history.parts.rend(); ++part) {
    rows += part->rows + part->iterations.length();
    if (rows > kRowsInQuickReport) {
      use_.first_iteration = std::min(part->iterations.end, scope_.from.iteration);
      break;
    }
  }
}

void Past::take_rows_of(const Job& job) {
  if (!histories_.empty()) {
    places_.emplace(job);
  }
}

std::vector<Iteration> Past::analyse_excerpt(const ResumePoint& from, AlignedTime until,
                                             const JobVisitor& on_excerpt) const {
  Scope scope{.from = from, .until = until, .earlier = scope_.earlier};
  const Run part = events_within(whole_, scope);
  RankReader reader(part, options_);
  Windows windows(part, options_, reader, true, std::move(scope));
  std::vector<Iteration> iterations;
  while (const Window* window = windows.next()) {
    std::ranges::copy(window->figures.iterations, std::back_inserter(iterations));
    if (on_excerpt) {
      on_excerpt(window->job);
    }
  }
  return iterations;
}

void Past::for_each_iteration(const Visitor& visit, const JobVisitor& on_excerpt) {
  if (!places_) {
    return;
  }
  const StretchesOn<int> excerpts = both(
      reads_excerpts_ && options_.diagnose ? excerpted_iterations(histories_) : StretchesOn<int>(),
      StretchesOn<int>{{use_.first_iteration, use_.first_read}});
  auto excerpt = excerpts.begin();
  use_.kept_iterations.clear();
  SummaryReader reader(histories_, clocks_, use_.first_iteration);
  ResumeTracker tracker;
  ResumePoint before_excerpt;
  std::vector<std::pair<Iteration, Nanos>> held;
  Iteration iteration;
  const SummarisedIteration* summary = nullptr;
  while ((summary = reader.next()) != nullptr && summary->index < use_.first_read) {
    places_->fill(*summary, iteration);
    const bool is_kept = excerpt != excerpts.end() && summary->index >= excerpt->start;
    if (is_kept && held.empty()) {
      before_excerpt = tracker.point();
    }
    if (excerpt != excerpts.end()) {
      tracker.add(*summary);
    }
    if (!is_kept) {
      visit(iteration, summary->bubble_ns);
      continue;
    }
    held.emplace_back(iteration, summary->bubble_ns);
    if (summary->index + 1 >= excerpt->end) {
      visit_excerpt(std::exchange(held, {}), before_excerpt, tracker.point(), visit, on_excerpt);
      ++excerpt;
    }
  }
  has_met_damage_ = reader.has_met_damage();
}

void Past::visit_excerpt(const std::vector<std::pair<Iteration, Nanos>>& summarised,
                         const ResumePoint& before, ResumePoint after, const Visitor& visit,
                         const JobVisitor& on_excerpt) {
  for (RankResume& rank : after.ranks) {
    rank.core_from = std::max(rank.core_from, rank.counted_until) + kMicrosecond;
  }
  const std::vector<Iteration> read =
      analyse_excerpt(before, resumed_at(whole_, clocks_, after).end, on_excerpt);
  for (const auto& [iteration, bubble_ns] : summarised) {
    const auto same = std::ranges::lower_bound(read, iteration.index, {}, &Iteration::index);
    const bool is_read = same != read.end() && is_same_iteration(*same, iteration);
    if (is_read) {
      use_.kept_iterations.push_back(iteration.index);
    }
    visit(is_read ? *same : iteration, bubble_ns);
  }
}

HistoryPart Past::sum_of_parts(AlignedTime events_start) const {
  const History& history = histories_.front();
  const clocksync::ClockFit& clock = clocks_[history.clock];
  const auto aligned = [&](AlignedInterval own) {
    return AlignedInterval{clock.to_aligned({own.start.ns}), clock.to_aligned({own.end.ns})};
  };
  HistoryPart sum{.interval = aligned(history.parts.front().interval)};
  for (HistoryPart part : history.parts) {
    part.interval = aligned(part.interval);
    for (FindingSum& finding : part.findings) {
      std::optional<AlignedInterval>& example = finding.wording.example;
      example = example ? std::optional(aligned(*example)) : example;
    }
    append(sum, part_before(std::move(part), use_.first_read, events_start));
  }
  return sum;
}

void Past::finish(const Windows& windows, int iteration_count, Result& result) const {
  Quality& quality = result.quality;
  std::ranges::copy(warnings_, std::back_inserter(quality.warnings));
  if (!options_.is_quick && histories_.empty()) {
    return;
  }
  quality.events = static_cast<std::int64_t>(whole_.event_count()) + whole_.unread_events;
  HistoryUse use = use_;
  if (const AlignedTime until = windows.cutter().until(); until != AlignedTime::max()) {
    const EventIndex index(whole_);
    use.unread_events = std::llround(index.total() - index.events_before(until, clocks_));
    std::erase_if(result.findings, [](const Finding& finding) {
      return finding.kind == "hang" || finding.kind == "stall";
    });
    result.extent.end = std::min(result.extent.end, until);
    result.history = use;
  }
  if (histories_.empty()) {
    return;
  }
  result.history = use;
  quality.counters["summarised_windows"] = use.first_read;
  if (has_met_damage_) {
    quality.warnings.emplace_back("the run's history is damaged, so some iterations are missing");
  }
  if (result.iteration_source.empty()) {
    result.iteration_source = histories_.front().iteration_source;
  }
  const AlignedTime events_start = resumed_at(whole_, clocks_, scope_.from).end;
  HistoryPart whole = sum_of_parts(events_start);
  result.extent = result.extent.length() > 0
                      ? hull(result.extent, {whole.interval.start, events_start})
                      : AlignedInterval{whole.interval.start, events_start};
  if (histories_.size() == 1 && options_.diagnose) {
    add_past_findings(std::move(whole), {use.first_read, iteration_count}, result);
  }
}

/// `read` are the iterations that the result is of.
void Past::add_past_findings(HistoryPart whole, IterationRange read, Result& result) const {
  for (const BlindSpot& loss : whole.losses) {
    if (std::ranges::count(result.blind_spots, loss.kind, &BlindSpot::kind) == 0) {
      result.blind_spots.push_back(loss);
    }
  }
  if (whole.judged.whole_ns == 0 && whole.findings.empty()) {
    return;
  }
  append(whole, part_of(result, read, result.extent));
  result.findings = findings_of(whole, use_.first_iteration);
  result.judged = whole.judged;
}

}  // namespace dprof::analysis
