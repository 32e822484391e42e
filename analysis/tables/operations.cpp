#include "analysis/tables/operations.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "analysis/match/all_to_all.h"
#include "trace/names.h"

namespace dprof::analysis {
namespace {

/// More sizes than this that each come only now and then follow the data, and share a row.
constexpr std::ptrdiff_t kMostRareSizes = 4;
/// No program has more sizes than this by design.
constexpr std::size_t kMostSizes = 256;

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
  } else if (const auto bytes = bytes_exchanged(job, collective); bytes && last.length() > 0) {
    measured.bus_bandwidth_gbps = bytes->on_busiest_link() / static_cast<double>(last.length());
  }
  return measured;
}

std::optional<std::int64_t> bytes_of(const Signature& signature) {
  return signature.bytes == kUnknown ? std::nullopt : std::optional(signature.bytes);
}

struct MemberTime {
  double total_ns = 0;
  double wait_ns = 0;
};

/// The mean over the members whose spans were seen. The calls of one kernel share its time.
std::optional<MemberTime> mean_time(const Job& job, const Collective& collective,
                                    const std::vector<std::vector<int>>& calls_in_spans) {
  MemberTime sum;
  double seen = 0;
  for (const CallRef member : job.participants_of(collective)) {
    if (const CallSpan* span = job.span(member)) {
      const double calls = calls_in_spans[member.rank][job.call(member).span];
      sum.total_ns += static_cast<double>(span->interval.length()) / calls;
      sum.wait_ns += static_cast<double>(std::max<Nanos>(span->wait_ns, 0)) / calls;
      ++seen;
    }
  }
  return seen > 0 ? std::optional(MemberTime{sum.total_ns / seen, sum.wait_ns / seen})
                  : std::nullopt;
}

OperationSummary one_operation(const Job& job, const Signature& what) {
  const Group& group = job.groups.at(what.communicator);
  const bool is_pair = is_point_to_point(what.function) && what.function != Function::kSendRecv;
  return {.communicator = group.name,
          .function = what.function,
          .bytes = bytes_of(what),
          .ranks = is_pair                        ? 2
                   : what.communicator.value != 0 ? std::optional(group.size)
                                                  : std::nullopt,
          .count = 1,
          .least_bytes = bytes_of(what),
          .most_bytes = bytes_of(what)};
}

void add_summary(OperationSummary& sum, const OperationSummary& more) {
  if (sum.count == 0) {
    sum = more;
    return;
  }
  sum.count += more.count;
  sum.most_bytes = std::max(sum.most_bytes, more.most_bytes);
  sum.least_bytes = sum.least_bytes && more.least_bytes
                        ? std::min(sum.least_bytes, more.least_bytes)
                        : std::max(sum.least_bytes, more.least_bytes);
  sum.bytes = sum.bytes == more.bytes ? sum.bytes : std::nullopt;
  // Until `summarised`, these only say whether any was measured.
  sum.total_ns = std::max(sum.total_ns, more.total_ns);
  sum.wait_ns = std::max(sum.wait_ns, more.wait_ns);
}

}  // namespace

void OperationTable::add(const Job& job, const AwaitedRows& awaited, const Selection& selection) {
  iterations_ += job.iteration_count;
  add_collectives(job, selection);
  add_waits(job, awaited, selection);
}

void OperationTable::Kind::add(const Kind& other) {
  add_summary(summary, other.summary);
  transfer_ns.add(other.transfer_ns);
  bandwidth_gbps.add(other.bandwidth_gbps);
  total_ns += other.total_ns;
  wait_ns += other.wait_ns;
}

OperationSummary OperationTable::Kind::summarised() const {
  OperationSummary whole = summary;
  whole.median_transfer_ns = transfer_ns.value();
  whole.bus_bandwidth_gbps = bandwidth_gbps.value();
  whole.total_ns = whole.total_ns ? std::optional<Nanos>(std::llround(total_ns)) : std::nullopt;
  whole.wait_ns = whole.wait_ns ? std::optional<Nanos>(std::llround(wait_ns)) : std::nullopt;
  return whole;
}

void OperationTable::add_pairs(const Job& job, const Collective& collective) {
  for (const CallRef member : job.participants_of(collective)) {
    const Signature& own = job.signature(member);
    if (own.split == kNoIndex) {
      continue;
    }
    const RankSummary& sender = job.ranks[member.rank];
    const Group& group = job.groups.at(own.communicator);
    auto& pairs = pair_bytes_[group.name];
    for (const auto& [position, receiver] : group.ranks) {
      if (position >= 0 && position < std::ssize(sender.splits[own.split])) {
        pairs[{sender.rank, receiver}] += sender.splits[own.split][position];
      }
    }
  }
}

void OperationTable::add_collectives(const Job& job, const Selection& selection) {
  std::vector<std::vector<int>> calls_in_spans(job.ranks.size());
  std::ranges::transform(job.ranks, calls_in_spans.begin(), &RankSummary::calls_in_spans);
  for (const Collective& collective : job.collectives) {
    if (!job.counts(collective) ||
        std::ranges::none_of(job.participants_of(collective),
                             [&](CallRef member) { return selection.contains(job, member); })) {
      continue;
    }
    const Measured measured = measure(job, collective);
    const Signature& what = *measured.signature;
    Sizes& sizes = operations_[{what.communicator, what.function}];
    const bool varies =
        what.uneven || (sizes.fixed.size() >= kMostSizes && !sizes.fixed.contains(bytes_of(what)));
    Kind& kind = varies ? sizes.varying : sizes.fixed[bytes_of(what)];
    OperationSummary one = one_operation(job, what);
    if (const std::optional<MemberTime> time = mean_time(job, collective, calls_in_spans)) {
      kind.total_ns += time->total_ns;
      kind.wait_ns += time->wait_ns;
      one.total_ns = 0;
      one.wait_ns = collective.state == MatchState::kUnmatched ? std::nullopt : one.total_ns;
    }
    add_summary(kind.summary, one);
    add_pairs(job, collective);
    const CallRef first = job.participants_of(collective).front();
    if (const HostIteration* own = job.ranks[first.rank].iteration_at(job.call(first).time);
        own != nullptr && own->index > kind.last_iteration) {
      kind.last_iteration = own->index;
      ++kind.iterations;
    }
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
    std::vector<bool> counted(rank.spans.size());
    for (std::uint32_t i = 0; i < rank.calls.size(); ++i) {
      const SpanIndex own = rank.calls[i].span;
      if (own == kNoIndex || awaited[index][own] == kNoIndex || counted[own] ||
          !holds(rank.slice.core, rank.calls[i].time)) {
        continue;
      }
      const RowIndex other = awaited[index][own];
      const CallSpan& span = rank.spans[own];
      if (rank.measures(span) &&
          span.wait_ns > job.uncertainty_ns(index, rank_of_row[other]).value_or(0) &&
          selection.contains(job, {index, i})) {
        counted[own] = true;
        waits_[job.row_of(index, span)][other] += span.wait_ns;
      }
    }
  }
}

/// A benchmark that sweeps the powers of two has each for a while, and wants them apart.
bool OperationTable::is_rare(const Kind& kind) const {
  const std::optional<std::int64_t>& bytes = kind.summary.bytes;
  return bytes && !std::has_single_bit(static_cast<std::uint64_t>(*bytes)) &&
         (iterations_ > 0 ? 2 * kind.iterations < iterations_ : kind.summary.count <= 2);
}

void OperationTable::finish(Result& result) const {
  for (const auto& [key, sizes] : operations_) {
    const bool vary = sizes.fixed.size() >= kMostSizes ||
                      std::ranges::count_if(sizes.fixed, [&](const auto& size) {
                        return is_rare(size.second);
                      }) > kMostRareSizes;
    Kind varying = sizes.varying;
    for (const auto& [bytes, kind] : sizes.fixed) {
      if (vary && is_rare(kind)) {
        varying.add(kind);
      } else {
        result.operations.push_back(kind.summarised());
      }
    }
    if (varying.summary.count > 0) {
      result.operations.push_back(varying.summarised());
    }
  }
  std::ranges::stable_sort(result.operations, std::greater(), [](const OperationSummary& summary) {
    return std::pair(summary.total_ns, summary.count);
  });
  for (const auto& [communicator, pairs] : pair_bytes_) {
    for (const auto& [ranks, bytes] : pairs) {
      result.parallelism.all_to_all.push_back({communicator, ranks.first, ranks.second, bytes});
    }
  }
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
