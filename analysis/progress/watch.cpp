#include "analysis/progress/watch.h"

#include <algorithm>

#include "analysis/progress/mismatch.h"
#include "analysis/progress/recorded_hang.h"
#include "analysis/progress/stacks.h"
#include "analysis/progress/stalls.h"
#include "trace/median.h"

namespace dprof::analysis {
namespace {

// No healthy step waits this long for one member.
constexpr Nanos kShortestHang = 5 * kSecond;
constexpr Nanos kStepsUntilHang = 10;

std::optional<Nanos> median_iteration(const Job& job) {
  const RankSummary& longest = *std::ranges::max_element(
      job.ranks, {}, [](const RankSummary& rank) { return rank.iterations.size(); });
  std::vector<Nanos> lengths;
  for (std::size_t k = 0; k < longest.iterations.size(); ++k) {
    lengths.push_back(longest.length_of(k));
  }
  return median(std::move(lengths));
}

}  // namespace

Nanos hang_timeout(const Options& options, std::optional<Nanos> median_iteration_ns) {
  return options.hang_timeout_ns.value_or(
      std::max(kShortestHang, kStepsUntilHang * median_iteration_ns.value_or(0)));
}

void ProgressWatch::add(const Job& job) {
  mismatches_.merge(find_mismatches(job));
  last_seen_.resize(job.ranks.size());
  progress_.resize(job.ranks.size());
  last_window_with_calls_.resize(job.ranks.size());
  for (RankIndex index = 0; index < job.ranks.size(); ++index) {
    const RankSummary& rank = job.ranks[index];
    progress_[index].add(rank);
    const LastSeen& now = rank.last_seen;
    LastSeen& seen = last_seen_[index];
    seen = {now.heartbeat ? now.heartbeat : seen.heartbeat, now.ending,
            now.finished ? now.finished : seen.finished,
            now.heartbeat || !now.open.empty() ? now.open : seen.open};
    if (!rank.calls.empty() && rank.calls.back().time >= rank.slice.core.start) {
      last_window_with_calls_[index] = windows_;
    }
  }
  ++windows_;
}

std::vector<Finding> ProgressWatch::finish(Windows& windows, const Options& options) {
  // Ranks that poll or log while they are stuck can fill many windows after their last calls.
  std::optional<Job> rejoined;
  const bool any_is_stuck = std::ranges::any_of(
      last_seen_, [](const LastSeen& seen) { return stuck_until(seen).has_value(); });
  if (any_is_stuck && std::ranges::min(last_window_with_calls_) + 1 < windows_) {
    Job& joined = rejoined.emplace(windows.join_across(last_window_with_calls_));
    for (RankIndex rank = 0; rank < last_seen_.size(); ++rank) {
      joined.ranks[rank].last_seen = last_seen_[rank];
    }
  }
  const Job& job = rejoined ? *rejoined : windows.at(windows_ - 1).job;

  std::vector<Finding> findings;
  const Nanos timeout_ns = hang_timeout(options, median_iteration(job));
  std::optional<Finding> hang = find_hang(job, timeout_ns);
  hang = hang ? hang : find_stopped_job(windows.run(), job, progress_, timeout_ns);
  if (hang) {
    excuse_long_task(windows.run(), job, *hang);
    add_stacks(windows.run(), *hang);
    findings.push_back(std::move(*hang));
  }
  for (auto& [communicator, mismatch] : mismatches_) {
    findings.push_back(std::move(mismatch));
  }
  return findings;
}

}  // namespace dprof::analysis
