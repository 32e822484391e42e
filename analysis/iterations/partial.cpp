#include "analysis/iterations/partial.h"

#include <algorithm>
#include <span>

namespace dprof::analysis {
namespace {

/// A capture that a range itself triggers starts just after the range does.
constexpr Nanos kUncapturedOneIn = 100;
/// With fewer of its launches unrecorded, an iteration's figures are still of use.
constexpr std::ptrdiff_t kUnrecordedOneIn = 10;
/// An iteration of a GPU's job that launches nothing and lasts longer does work on the host.
constexpr Nanos kLongestStubNs = kMillisecond;
/// Without a GPU or MPI, only its length tells a stub from the step before it.
constexpr Nanos kStubOneIn = 10;

std::span<const HostLaunch> launches_in(const HostCalls& host, LocalInterval interval) {
  const auto first = std::ranges::lower_bound(host.launches, interval.start, {}, &HostLaunch::time);
  return {first, std::ranges::lower_bound(first, host.launches.end(), interval.end, {},
                                          &HostLaunch::time)};
}

std::ptrdiff_t count_unrecorded(std::span<const HostLaunch> launches) {
  return std::ranges::count(launches, 0U, &HostLaunch::records);
}

/// `last_recorded` is the last launch that has a record. Without those after it, nothing says when
/// the iteration ended.
bool lacks_records(std::span<const HostLaunch> launches, LocalTime last_recorded) {
  return !launches.empty() &&
         (launches.back().time > last_recorded ||
          kUnrecordedOneIn * count_unrecorded(launches) >= std::ssize(launches));
}

bool is_empty(const RankSummary& summary, const RecordedWork& work, std::size_t k) {
  const LocalInterval interval = summary.iterations[k].interval;
  const auto call = std::ranges::lower_bound(summary.calls, interval.start, {}, &Call::time);
  return !work.launched[k] && (call == summary.calls.end() || call->time >= interval.end);
}

bool is_stub(const RankSummary& summary, const RecordedWork& work, std::size_t k) {
  const std::vector<HostIteration>& all = summary.iterations;
  const Nanos length = all[k].interval.length();
  if (!is_empty(summary, work, k)) {
    return false;
  }
  const bool ends_cycle = k + 1 == all.size() || all[k + 1].number != all[k].number + 1;
  if (work.is_by_profiler_step && ends_cycle && k > 0 &&
      (!is_empty(summary, work, k - 1) || kStubOneIn * length < all[k - 1].interval.length())) {
    return true;
  }
  return work.has_gpu_records && length < kLongestStubNs;
}

/// Ranks start their profilers at different times, and the early ones then wait in their first
/// iteration. It is cut if most of it had passed when the last rank began to record.
bool begins_before_a_rank(const Job& job) {
  AlignedTime last_begun = AlignedTime::min();
  AlignedTime middle = AlignedTime::max();
  for (RankIndex index = 0; index < job.ranks.size(); ++index) {
    const RankSummary& rank = job.ranks[index];
    // With fewer, leaving one out would leave too little.
    constexpr std::size_t kFewestIterations = 3;
    if (rank.iterations.size() < kFewestIterations || rank.iterations[0].index != 0 ||
        !rank.extent || job.fit(index).method() == clocksync::Method::kNone) {
      continue;
    }
    const LocalInterval share = rank.rows[0].iterations[0].interval;
    if (share.length() > 2 * rank.length_of(1)) {
      middle = std::min(middle, job.aligned(index, share.start + share.length() / 2));
    }
    last_begun = std::max(last_begun, job.aligned(index, rank.extent->start));
  }
  return last_begun > middle;
}

}  // namespace

bool is_captured(const std::vector<LocalInterval>& capture, LocalInterval interval) {
  return interval.length() - length_within(capture, interval) <=
         interval.length() / kUncapturedOneIn;
}

void cut_at_captures(RankSummary& summary) {
  for (HostIteration& iteration : summary.iterations) {
    const auto next = std::ranges::lower_bound(summary.any_capture, iteration.interval.end, {},
                                               &LocalInterval::start);
    if (next != summary.any_capture.begin() && next[-1].start > iteration.interval.start) {
      iteration.interval.start = next[-1].start;
      iteration.shortfall = Shortfall::kCut;
    }
  }
}

void find_shortfalls(RankSummary& summary, const HostCalls& host, const RecordedWork& work) {
  for (const LocalInterval capture : summary.full_capture) {
    summary.quality[kLaunchesWithoutRecord] +=
        count_unrecorded(launches_in(host, intersection(capture, summary.slice.core)));
  }
  const auto recorded = std::find_if(host.launches.rbegin(), host.launches.rend(),
                                     [](const HostLaunch& launch) { return launch.records > 0; });
  const LocalTime last_recorded =
      recorded == host.launches.rend() ? LocalTime::min() : recorded->time;

  for (std::size_t k = 0; k < summary.iterations.size(); ++k) {
    HostIteration& iteration = summary.iterations[k];
    if (iteration.shortfall != Shortfall::kNone ||
        iteration.interval.start < summary.slice.read.start ||
        !is_captured(summary.any_capture, iteration.interval)) {
      iteration.shortfall = Shortfall::kCut;
    } else if (!is_captured(summary.full_capture, iteration.interval)) {
      continue;  // Sample mode was not meant to record its GPU work.
    } else if (work.has_gpu_records &&
               lacks_records(launches_in(host, iteration.interval), last_recorded)) {
      iteration.shortfall = Shortfall::kLostRecords;
    } else if (is_stub(summary, work, k)) {
      iteration.shortfall = Shortfall::kStub;
    }
  }
}

std::vector<int> find_partial_iterations(const Job& job, const Numbering& numbering) {
  std::vector<bool> is_damaged(numbering.count);
  std::vector<bool> has_work(numbering.count);
  for (const RankSummary& rank : job.ranks) {
    for (const HostIteration& iteration : rank.iterations) {
      const std::int32_t place = iteration.index - numbering.first;
      if (iteration.shortfall != Shortfall::kStub) {
        (iteration.shortfall == Shortfall::kNone ? has_work : is_damaged)[place] = true;
      }
    }
  }
  if (numbering.first == 0 && begins_before_a_rank(job)) {
    is_damaged[0] = true;
  }
  // A summary was made while the iteration still had all of its events.
  for (const KeptIteration& kept : numbering.kept) {
    is_damaged[kept.index - numbering.first] = false;
    has_work[kept.index - numbering.first] = true;
  }
  std::vector<int> partial;
  for (std::int32_t place = 0; place < numbering.count; ++place) {
    if (is_damaged[place] || !has_work[place]) {
      partial.push_back(numbering.first + place);
    }
  }
  return partial;
}

}  // namespace dprof::analysis
