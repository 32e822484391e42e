#include "analysis/tables/operations.h"

#include <algorithm>
#include <utility>

#include "trace/names.h"

namespace dprof::analysis {
namespace {

/// The bytes that cross the busiest link for each byte of one rank's share, as nccl-tests has it.
std::optional<double> bus_factor(Function function, double ranks) {
  switch (function) {
    case Function::kAllReduce:
      return 2 * (ranks - 1) / ranks;
    case Function::kAllGather:
    case Function::kReduceScatter:
    case Function::kAllToAll:
    case Function::kGather:
    case Function::kScatter:
      return ranks - 1;
    case Function::kBroadcast:
    case Function::kReduce:
    case Function::kSend:
      return 1;
    default:
      return std::nullopt;
  }
}

/// What an operation's members say of it together.
struct Measured {
  const Signature* signature = nullptr;
  std::optional<Nanos> transfer_ns;  ///< Last end minus last start; null if that says nothing.
  std::optional<double> bus_bandwidth_gbps;
};

Measured measure(const Job& job, const Collective& collective) {
  const std::span<const CallRef> members = job.participants_of(collective);
  Measured measured{&job.signature(members.front())};
  if (collective.state != MatchState::kMatched || members.size() < 2) {
    return measured;
  }
  AlignedInterval last{AlignedTime::min(), AlignedTime::min()};
  for (const CallRef member : members) {
    const CallSpan* span = job.span(member);
    if (span == nullptr || span->fused || span->wait_ns == kUnknown) {
      return measured;
    }
    const AlignedInterval own = job.aligned(member.rank, span->interval);
    last = {std::max(last.start, own.start), std::max(last.end, own.end)};
  }
  measured.transfer_ns = last.length();
  const Signature& signature = *measured.signature;
  const std::optional<double> factor = bus_factor(signature.function, members.size());
  if (factor && signature.bytes > 0 && !signature.uneven && last.length() > 0) {
    measured.bus_bandwidth_gbps = *factor * signature.bytes / last.length();
  }
  return measured;
}

std::optional<std::int64_t> bytes_of(const Signature& signature) {
  return signature.bytes == kUnknown ? std::nullopt : std::optional(signature.bytes);
}

}  // namespace

void OperationTable::add(const Job& job, const AwaitedRows& awaited, const Selection& selection) {
  add_collectives(job, selection);
  add_waits(job, awaited, selection);
}

void OperationTable::add_collectives(const Job& job, const Selection& selection) {
  for (const Collective& collective : job.collectives) {
    if (!job.counts(collective) ||
        std::ranges::none_of(job.participants_of(collective),
                             [&](CallRef member) { return selection.contains(job, member); })) {
      continue;
    }
    const Measured measured = measure(job, collective);
    const Signature& what = *measured.signature;
    Kind& kind = kinds_[{what.communicator, what.function, bytes_of(what)}];
    if (kind.summary.count == 0) {
      const Group& group = job.groups.at(what.communicator);
      const bool is_pair = is_point_to_point(what.function) && what.function != Function::kSendRecv;
      kind.summary = {group.name, what.function, bytes_of(what),
                      is_pair                        ? 2
                      : what.communicator.value != 0 ? std::optional(group.size)
                                                     : std::nullopt};
    }
    ++kind.summary.count;
    if (measured.transfer_ns) {
      kind.transfer_ns.add(static_cast<double>(*measured.transfer_ns));
    }
    if (measured.bus_bandwidth_gbps) {
      kind.bandwidth_gbps.add(*measured.bus_bandwidth_gbps);
    }
  }
}

/// Only the spans that make up a row's figures count, and only waits that the clocks can tell.
void OperationTable::add_waits(const Job& job, const AwaitedRows& awaited,
                               const Selection& selection) {
  std::vector<RankIndex> rank_of_row;
  for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
    rank_of_row.insert(rank_of_row.end(), job.ranks[rank].rows.size(), rank);
  }
  waits_.resize(rank_of_row.size());
  for (RankIndex index = 0; index < job.ranks.size(); ++index) {
    const RankSummary& rank = job.ranks[index];
    const Library library = rank.measured_library();
    std::vector<bool> counted(rank.spans.size());
    for (std::uint32_t i = 0; i < rank.calls.size(); ++i) {
      const SpanIndex own = rank.calls[i].span;
      if (own == kNoIndex || awaited[index][own] == kNoIndex || counted[own] ||
          !holds(rank.slice.core, rank.calls[i].time)) {
        continue;
      }
      const RowIndex other = awaited[index][own];
      const CallSpan& span = rank.spans[own];
      if (span.library == library &&
          span.wait_ns > job.uncertainty_ns(index, rank_of_row[other]).value_or(0) &&
          selection.contains(job, {index, i})) {
        counted[own] = true;
        waits_[job.row_of(index, span)][other] += span.wait_ns;
      }
    }
  }
}

void OperationTable::finish(Result& result) const {
  for (const auto& [key, kind] : kinds_) {
    OperationSummary& summary = result.operations.emplace_back(kind.summary);
    summary.median_transfer_ns = kind.transfer_ns.value();
    summary.bus_bandwidth_gbps = kind.bandwidth_gbps.value();
  }
  std::ranges::stable_sort(result.operations, std::greater(), [](const OperationSummary& summary) {
    return std::pair(summary.count * summary.median_transfer_ns.value_or(0), summary.count);
  });
  for (RowIndex waiter = 0; waiter < waits_.size(); ++waiter) {
    for (const auto& [other, wait_ns] : waits_[waiter]) {
      result.waits.push_back(
          {waiter, other, result.rows[other].rank, result.rows[other].device, wait_ns});
    }
  }
}

void for_each_collective(const Job& job, const Selection& selection,
                         const std::function<void(const CollectiveView&)>& visit) {
  std::vector<ParticipantView> participants;
  for (const Collective& collective : job.collectives) {
    participants.clear();
    for (const CallRef member : job.participants_of(collective)) {
      const CallSpan* span = job.span(member);
      if (span == nullptr || span->wait_ns == kUnknown || !selection.contains(job, member)) {
        continue;
      }
      const RankSummary& rank = job.ranks[member.rank];
      const Lane& lane = rank.lanes[span->lane];
      participants.push_back({selection.narrowed(job.row_of(member.rank, *span)), rank.rank,
                              rank.rows[lane.row].device, span->library, lane.id,
                              job.aligned(member.rank, span->interval),
                              job.aligned(member.rank, span->interval.start + span->wait_ns)});
    }
    if (job.counts(collective) && collective.state != MatchState::kUnmatched &&
        !participants.empty()) {
      const Measured measured = measure(job, collective);
      const std::span<const CallRef> calls = job.participants_of(collective);
      CollectiveView view{.communicator = measured.signature->communicator,
                          .function = measured.signature->function,
                          .sequence = job.call(calls.front()).sequence,
                          .bytes = bytes_of(*measured.signature),
                          .bus_bandwidth_gbps = measured.bus_bandwidth_gbps,
                          .participants = participants,
                          .calls = collective.participant_count};
      if (job.signature(calls.front()).function == Function::kSend) {
        view.sender = job.ranks[calls.front().rank].rank;
        view.receiver = job.ranks[calls.back().rank].rank;
      }
      visit(view);
    }
  }
}

}  // namespace dprof::analysis
