#include "analysis/matching/waits.h"

#include <algorithm>

#include "analysis/matching/causality.h"
#include "clocksync/causal_fit.h"

namespace dprof::analysis {
namespace {

struct Arrival {
  AlignedInterval interval;
  RankIndex rank;
  ExchangeIndex exchange;
  /// Times compare only between members with equal values here: all aligned clocks share one.
  std::uint32_t timeline;
};

/// Whether a member received before another sent, by more than their clocks' bounds explain.
bool is_acausal(const Job& job, const JointOperation& operation) {
  clocksync::Contact all;
  for (const EntryRef member : job.members_of(operation)) {
    const Exchange* exchange = job.exchange(member);
    const std::optional<Nanos> bound = job.fit(member.rank).bound_ns();
    if (exchange != nullptr && bound) {
      all.meet(clocksync::to_aligned(contact_of(job.signature(member), exchange->interval),
                                     job.fit(member.rank), *bound));
    }
  }
  return all.sent > all.received;
}

/// `arrivals` are on one timeline. Returns whether any of them ended before the last one started.
bool split_among(std::span<Arrival> arrivals, Job& job, AwaitedRows& awaited) {
  const auto start_of_arrival = [](const Arrival& arrival) { return arrival.interval.start; };
  const Arrival latest = *std::ranges::max_element(arrivals, {}, start_of_arrival);
  const bool some_left_early = std::ranges::any_of(
      arrivals, [&](const Arrival& own) { return own.interval.end <= latest.interval.start; });
  if (some_left_early) {
    std::ranges::stable_sort(arrivals, {}, start_of_arrival);
  }
  for (const Arrival& own : arrivals) {
    const Arrival* peer = &latest;
    if (own.interval.end <= latest.interval.start) {
      const auto after = std::ranges::lower_bound(arrivals, own.interval.end, {}, start_of_arrival);
      peer = after == arrivals.begin() ? &own : &after[-1];
    }
    Exchange& exchange = job.ranks[own.rank].exchanges[own.exchange];
    const Nanos wait =
        std::clamp<Nanos>(peer->interval.start - own.interval.start, 0, exchange.interval.length());
    if (wait > 0 && wait > exchange.wait_ns) {
      awaited[own.rank][own.exchange] =
          job.row_of(peer->rank, job.ranks[peer->rank].exchanges[peer->exchange]);
    }
    exchange.wait_ns = std::max(exchange.wait_ns, wait);
  }
  return some_left_early;
}

}  // namespace

AwaitedRows split_waits(Job& job) {
  AwaitedRows awaited;
  for (const RankSummary& rank : job.ranks) {
    awaited.emplace_back(rank.exchanges.size(), kNoIndex);
  }
  std::int64_t acausal = 0;
  std::vector<Arrival> arrivals;
  for (const JointOperation& operation : job.operations) {
    arrivals.clear();
    for (const EntryRef member : job.members_of(operation)) {
      if (const Exchange* exchange = job.exchange(member)) {
        const bool aligned = job.fit(member.rank).method() != clocksync::Method::kNone;
        arrivals.push_back({job.aligned(member.rank, exchange->interval), member.rank,
                            job.entry(member).exchange,
                            aligned ? kNoIndex : job.fit_index[member.rank]});
      }
    }
    if (!std::ranges::is_sorted(arrivals, {}, &Arrival::timeline)) {
      std::ranges::stable_sort(arrivals, {}, &Arrival::timeline);
    }
    const bool alone_by_right =
        operation.state == MatchState::kMatched && operation.member_count == 1;
    bool some_left_early = false;
    for (auto first = arrivals.begin(); first != arrivals.end();) {
      const auto last =
          std::ranges::upper_bound(first, arrivals.end(), first->timeline, {}, &Arrival::timeline);
      if (last - first > 1 || alone_by_right) {
        some_left_early = split_among({first, last}, job, awaited) || some_left_early;
      }
      first = last;
    }
    acausal += some_left_early && is_acausal(job, operation) ? 1 : 0;
  }
  job.quality["acausal_operations"] += acausal;
  return awaited;
}

}  // namespace dprof::analysis
