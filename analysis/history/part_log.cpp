#include "analysis/history/part_log.h"

#include <algorithm>
#include <utility>

#include "analysis/history/finding_sums.h"
#include "analysis/history/summaries.h"

namespace dprof::analysis {
namespace {

/// Each is an excerpt of its own, so that a small limit can keep the last of them alone.
constexpr int kSecondsBeforeEnding = 5;

}  // namespace

void PartLog::add(const Window& window) {
  const Job& job = window.job;
  if (read_from_ == AlignedTime::max()) {
    first_iteration_ = job.first_iteration;
    core_from_ = job.core.start;
  }
  iterations_.resize(iterations_.size() + job.iteration_count);
  for (RankIndex index = 0; index < job.ranks.size(); ++index) {
    const RankSummary& rank = job.ranks[index];
    if (rank.extent) {
      read_from_ = std::min(read_from_, job.aligned(index, rank.extent->start));
    }
    for (std::size_t k = 0; k < rank.iterations.size(); ++k) {
      if (job.period_of(rank.iterations[k].index) < 0) {
        continue;
      }
      Ends& ends = iterations_[rank.iterations[k].index - first_iteration_];
      const AlignedTime on_host = job.aligned(index, rank.iterations[k].interval.end);
      ends = {std::min(ends.earliest, on_host), std::max(ends.latest, on_host)};
      for (const RowSummary& row : rank.rows) {
        ends.latest = std::max(ends.latest, job.aligned(index, row.iterations[k].interval.end));
      }
    }
  }
  std::ranges::move(summarise(window, is_shard_), std::back_inserter(blocks_));
}

void PartLog::finish(const Windows& windows) {
  until_ = windows.cutter().until();
  events_ = windows.cutter().events_passed();
  next_ = windows.cutter().resume_point();
  survey_ = windows.survey();
}

/// With the iteration before them, where the first of them begins.
AlignedInterval PartLog::events_of(IterationRange range) const {
  const int two_before = range.start - first_iteration_ - 2;
  return {two_before < 0 ? read_from_ : iterations_[two_before].earliest - 1,
          iterations_[range.end - 1 - first_iteration_].latest};
}

std::vector<Excerpt> PartLog::choose_excerpts(const Result& result) const {
  std::vector<Excerpt> chosen;
  const Nanos usual_ns = result.steady ? result.steady->step_ns : 0;
  const auto oddness = [&](const Iteration& each) {
    return std::tuple(each.iteration_class != IterationClass::kSteady, !each.mean.comm_ns,
                      std::abs(each.interval.length() - usual_ns));
  };
  const auto typical = std::ranges::min_element(result.iterations, {}, oddness);
  for (const Iteration& each : result.iterations) {
    if (each.iteration_class == IterationClass::kSlow) {
      chosen.push_back({.kind = Excerpt::Kind::kSlow,
                        .iterations = {each.index, each.index + 1},
                        .interest = static_cast<double>(each.interval.length() - usual_ns)});
    } else if (&each == &*typical) {
      chosen.push_back({.iterations = {each.index, each.index + 1}});
    }
  }
  auto end = iterations_.end();
  for (int second = 0;
       until_ == AlignedTime::max() && second < kSecondsBeforeEnding && end != iterations_.begin();
       ++second) {
    const auto start = std::ranges::upper_bound(iterations_.begin(), end - 1,
                                                end[-1].latest - kSecond, {}, &Ends::latest);
    const auto index_of = [&](auto each) {
      return first_iteration_ + static_cast<int>(each - iterations_.begin());
    };
    chosen.push_back({.kind = Excerpt::Kind::kEnding,
                      .iterations = {index_of(start), index_of(end)},
                      .interest = static_cast<double>(-second)});
    end = start;
  }
  std::ranges::stable_sort(chosen, {}, [](const Excerpt& each) { return each.iterations.start; });
  return chosen;
}

void PartLog::add_to(History& history, const Run& run, const Analysis& analysis) const {
  const Result& result = analysis.result;
  HistoryPart part = part_of(result, {first_iteration_, first_iteration_ + iteration_count()},
                             intersection(result.extent, {core_from_, until_}));
  // The events that would show an operation to have finished after all may lie past the part's end.
  std::erase_if(part.findings, [&](const FindingSum& sum) {
    return is_shard_ || ((sum.wording.kind == "hang" || sum.wording.kind == "stall") &&
                         until_ != AlignedTime::max());
  });
  part.events = events_;
  part.rows_start = part.rows_end = history.rows_end();
  for (const Batch& block : blocks_) {
    part.rows += std::ssize(block.summaries);
    part.rows_end = history.files.write_rows(part.rows_end, block);
  }
  part.rows -= iteration_count();

  for (Excerpt& excerpt : choose_excerpts(result)) {
    AlignedInterval events = events_of(excerpt.iterations);
    if (excerpt.kind == Excerpt::Kind::kEnding && excerpt.interest == 0) {
      events.end = std::max(events.end, result.extent.end);
    }
    for (const Row& row : result.rows) {
      excerpt.by_clock[row.clock] = analysis.clocks[row.clock].to_local(events);
    }
    excerpt.number = history.excerpts_made++;
    history.excerpts.push_back(std::move(excerpt));
  }
  history.add(std::move(part));
  history.clock = main_process(processes_by_rank(run).front()).clock;
  history.iteration_source =
      result.iteration_source.empty() ? history.iteration_source : result.iteration_source;
  history.is_complete = until_ == AlignedTime::max();
  history.before_last = std::exchange(history.next, next_);
  history.counted_until = iterations_.empty() ? history.counted_until : iterations_.back().latest;
  history.survey = survey_.ranks.empty() ? history.survey : survey_;
}

}  // namespace dprof::analysis
