#include "analysis/verdict/coverage.h"

#include <algorithm>

#include "analysis/model/stretches.h"
#include "analysis/model/sync_pattern.h"

namespace dprof::analysis {
namespace {

/// No finding is worth less than this share of a step, so a shorter wait can hide none.
constexpr double kLeastHidingShare = 0.02;
/// Gradient accumulation and local SGD communicate in one step of several, which still shows waits.
constexpr std::int64_t kRarestRecurrence = 32;

bool has_matched(const Job& job, const RankSummary& rank, const Call& call) {
  return job.collectives[call.collective].participant_count > 1 && rank.span_of(call) != nullptr;
}

void count_calls(const Job& job, const RankSummary& rank, RankCoverage& coverage) {
  for (const Call& call : rank.calls) {
    const Collective& collective = job.collectives[call.collective];
    if (holds(rank.slice.core, call.time) && collective.expected_participants > 1) {
      ++coverage.calls;
      coverage.calls_with_span += rank.span_of(call) != nullptr ? 1 : 0;
      coverage.matched_calls += has_matched(job, rank, call) ? 1 : 0;
    }
  }
}

void count_if_hiding(Nanos ns, LocalInterval period, Recurrence& recurrence) {
  if (ns > kLeastHidingShare * static_cast<double>(period.length())) {
    ++recurrence.periods;
    recurrence.ns += ns;
    recurrence.period_ns += period.length();
  }
}

void count_period(const Job& job, const RankSummary& rank, LocalInterval period, bool is_measured,
                  RankCoverage& coverage) {
  bool is_matched = false;
  bool is_mutual = false;
  GroupGuess guess = GroupGuess::kNone;
  std::vector<LocalInterval> unmatched;
  for (auto call = std::ranges::lower_bound(rank.calls, period.start, {}, &Call::time);
       call != rank.calls.end() && call->time < period.end; ++call) {
    guess = std::max(guess, job.collectives[call->collective].group_guess);
    if (has_matched(job, rank, *call)) {
      is_matched = true;
      is_mutual = is_mutual || sync_pattern(rank.signature_of(*call)) == SyncPattern::kMutual;
    } else if (const CallSpan* span = rank.span_of(*call);
               span != nullptr && span->finished && span->wait_ns == kUnknown &&
               job.collectives[call->collective].expected_participants > 1) {
      unmatched.push_back(span->interval);
    }
  }
  ++coverage.periods;
  coverage.measured_periods += is_measured ? 1 : 0;
  coverage.matched_periods += is_matched ? 1 : 0;
  coverage.mutual_periods += is_mutual ? 1 : 0;
  ++coverage.guessed_periods[guess];
  for (const auto& [name, stretches] : rank.unmatched_communication) {
    count_if_hiding(length_within(stretches, period), period,
                    coverage.unmatched_communication[name]);
  }
  count_if_hiding(length_within(united(std::move(unmatched)), period), period,
                  coverage.unmatched_calls);
}

void count_iterations(const Job& job, const RankSummary& rank, RankCoverage& coverage) {
  for (std::size_t k = 0; k < rank.iterations.size(); ++k) {
    const HostIteration& iteration = rank.iterations[k];
    if (job.period_of(iteration.index) < 0) {
      continue;
    }
    const bool is_measured = std::ranges::any_of(
        rank.rows, [&](const RowSummary& row) { return row.iterations[k].busy.measured(); });
    // What lies between two markers belongs to the later one.
    const bool follows = k > 0 && !rank.opens_capture(iteration);
    const LocalTime start =
        follows ? rank.iterations[k - 1].interval.end : iteration.interval.start;
    ++coverage.iterations;
    count_period(job, rank, {start, iteration.interval.end}, is_measured, coverage);
    if (rank.has_gpu() && !is_measured &&
        length_within(rank.full_capture, iteration.interval) == iteration.interval.length()) {
      coverage.iterations_without_gpu_records.push_back(iteration.index);
    }
  }
}

void cover(const Job& job, const RankSummary& rank, RankCoverage& coverage) {
  const bool is_measured = std::ranges::any_of(
      rank.rows, [](const RowSummary& row) { return row.totals.busy.measured(); });
  const bool uses_nccl =
      std::ranges::count(rank.signatures, Library::kNccl, &Signature::library) > 0;
  coverage.rank = rank.rank;
  coverage.has_gpu_work = coverage.has_gpu_work || (rank.has_gpu() && is_measured);
  coverage.gpu_not_collected = rank.gpu_not_collected;
  coverage.has_events = coverage.has_events || is_measured || !rank.calls.empty() ||
                        !rank.iterations.empty() || rank.last_seen.finished ||
                        !rank.last_seen.open.empty() || !rank.gpu_not_collected.empty();
  coverage.lost_events = rank.lost_events;
  if (const auto lost = rank.quality.find("launches_without_gpu_record");
      lost != rank.quality.end()) {
    coverage.launches_without_record += lost->second;
  }
  coverage.uses_gpu =
      coverage.uses_gpu || rank.has_gpu() || uses_nccl || coverage.launches_without_record > 0;
  count_calls(job, rank, coverage);
  if (job.has_iterations) {
    count_iterations(job, rank, coverage);
  } else if (rank.extent) {
    const LocalInterval seen = intersection(*rank.extent, rank.slice.core);
    count_period(job, rank, {seen.start, seen.end + 1}, is_measured, coverage);
  }
}

}  // namespace

bool RankCoverage::recurs(std::int64_t count) const {
  // Between the captures of sample mode there are no kernels to be seen.
  const std::int64_t watched = measured_periods > 0 ? measured_periods : periods;
  return count >= (watched > 2 ? 2 : 1) && count >= watched / kRarestRecurrence;
}

void Coverage::add(const Job& job) {
  ranks_.resize(job.ranks.size());
  for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
    cover(job, job.ranks[rank], ranks_[rank]);
  }
}

}  // namespace dprof::analysis
