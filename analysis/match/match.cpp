#include "analysis/match/match.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "analysis/match/all_to_all.h"
#include "analysis/match/by_order.h"
#include "analysis/match/groups.h"
#include "analysis/model/stretches.h"
#include "analysis/model/sync_pattern.h"
#include "clocksync/causal_fit.h"
#include "clocksync/probe_fit.h"
#include "trace/quality.h"

namespace dprof::analysis {
namespace {

using clocksync::ClockFit;
using clocksync::Method;

bool has_unaligned_clock(const Job& job) {
  return std::ranges::count(job.fits, Method::kNone, &ClockFit::method) > 0;
}

void index_clocks(Job& job) {
  std::map<std::string, std::uint32_t> indices;
  for (const RankSummary& rank : job.ranks) {
    const auto [index, is_new] = indices.try_emplace(rank.clock, job.fits.size());
    if (is_new) {
      job.fits.push_back(job.clocks[rank.clock]);
    }
    job.fit_index.push_back(index->second);
  }
}

/// Adds the calls whose collective `number_of` gives a number, and widens each clock's extent by
/// its ranks' within `part` of their slices.
template <class Numbering>
void add_contacts(const Job& job, LocalInterval RankSlice::*part, Numbering number_of,
                  std::vector<clocksync::ClockContacts>& clocks) {
  clocks.resize(job.fits.size(), {.extent = {LocalTime::max(), LocalTime::min()}});
  for (RankIndex index = 0; index < job.ranks.size(); ++index) {
    const RankSummary& rank = job.ranks[index];
    clocksync::ClockContacts& clock = clocks[job.fit_index[index]];
    if (rank.extent) {
      clock.extent = hull(clock.extent, intersection(*rank.extent, rank.slice.*part));
    }
    for (const Call& call : rank.calls) {
      const CallSpan* span = rank.span_of(call);
      const std::uint32_t number = span == nullptr ? kNoIndex : number_of(call.collective);
      if (number != kNoIndex && sync_pattern(rank.signature_of(call)) != SyncPattern::kNone) {
        clock.parts.push_back({number, contact_of(rank.signature_of(call), span->interval)});
      }
    }
  }
}

void align_by_collectives(Job& job) {
  if (has_unaligned_clock(job)) {
    std::vector<clocksync::ClockContacts> clocks;
    add_contacts(job, &RankSlice::read, std::identity(), clocks);
    clocksync::fit_from_collectives(clocks, job.collectives.size(), job.fits);
  }
}

void match_unnumbered(const Run& run, Job& job) {
  const auto lost = run.quality.find(std::string(kLostEvents));
  const std::vector<Sequence> sequences =
      unnumbered_sequences(job, lost != run.quality.end() && lost->second > 0);
  if (sequences.empty()) {
    return;
  }
  WorkingClocks clocks = find_rough_clocks(job, sequences);
  match_by_order(job, sequences, clocks);
  if (!has_unaligned_clock(job)) {
    return;
  }
  align_by_collectives(job);
  // Again, on the clocks that the report will state, and with no slack but that of probes.
  clocks.rough = false;
  for (std::size_t i = 0; i < job.fits.size(); ++i) {
    clocks.fits[i] = job.fits[i];
    clocks.slack_ns[i] = job.fits[i].method() == Method::kProbes ? clocks.slack_ns[i] : 0;
  }
  match_by_order(job, sequences, clocks);
}

}  // namespace

clocksync::ClockModel align_by_probes(const Run& run, const Process& lowest) {
  clocksync::ClockModel clocks;
  for (auto& [clock, fit] : clocksync::fit_from_probes(run, lowest.clock)) {
    clocks.set(clock, std::move(fit));
  }
  const LocalTime start = lowest.extent().value_or(LocalInterval{}).start;
  clocks.set(lowest.clock, ClockFit(Method::kReference, {{start, 0}}, 0));
  return clocks;
}

Job join_ranks(const Run& run, std::vector<RankSummary> ranks,
               const clocksync::ClockModel& clocks) {
  Job job{.ranks = std::move(ranks), .clocks = clocks};
  RowIndex rows = 0;
  for (const RankSummary& rank : job.ranks) {
    job.first_row.push_back(rows);
    rows += rank.rows.size();
  }
  job.groups = gather_groups(run, job.ranks);
  index_clocks(job);

  match_by_sequence(job);
  fold_all_to_alls(job);
  align_by_collectives(job);
  match_unnumbered(run, job);
  list_participants(job);

  for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
    job.clocks.set(job.ranks[rank].clock, job.fit(rank));
  }
  return job;
}

void ClockAligner::add(const Job& job) {
  // At 24 bytes each.
  constexpr std::size_t kMostContacts = 1 << 20;
  if (std::accumulate(contacts_.begin(), contacts_.end(), std::size_t{0},
                      [](std::size_t sum, const auto& clock) { return sum + clock.parts.size(); }) >
      kMostContacts) {
    fit_piece();
  }
  names_.resize(job.fits.size());
  for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
    names_[job.fit_index[rank]] = job.ranks[rank].clock;
  }
  const auto number_of = [&](std::uint32_t collective) {
    return job.counts(job.collectives[collective]) ? collectives_ + collective : kNoIndex;
  };
  add_contacts(job, &RankSlice::core, number_of, contacts_);
  collectives_ += job.collectives.size();
}

void ClockAligner::fit_piece() {
  std::vector<ClockFit> fits(names_.size());
  std::ranges::transform(names_, fits.begin(),
                         [&](const std::string& name) { return clocks_[name]; });
  clocksync::fit_from_collectives(contacts_, std::exchange(collectives_, 0), fits);
  pieces_.resize(fits.size());
  for (std::size_t clock = 0; clock < fits.size(); ++clock) {
    if (fits[clock].method() == Method::kCollectives) {
      pieces_[clock].push_back({contacts_[clock].extent, fits[clock]});
    }
  }
  contacts_.clear();
}

clocksync::ClockModel ClockAligner::finish() {
  fit_piece();
  for (std::size_t clock = 0; clock < names_.size(); ++clock) {
    if (!pieces_[clock].empty()) {
      clocks_.set(names_[clock], clocksync::join_pieces(pieces_[clock]));
    }
  }
  return clocks_;
}

}  // namespace dprof::analysis
