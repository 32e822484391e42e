#include "analysis/match/all_to_all.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "analysis/match/collectives.h"
#include "analysis/model/disjoint_sets.h"

namespace dprof::analysis {
namespace {

/// The sends and receives of one communicator in one kernel.
struct GroupedSends {
  RankIndex rank = 0;
  std::vector<std::uint32_t> calls;
};

std::vector<GroupedSends> find_grouped_sends(const Job& job) {
  std::vector<GroupedSends> all;
  for (RankIndex index = 0; index < job.ranks.size(); ++index) {
    const RankSummary& rank = job.ranks[index];
    std::map<std::pair<SpanIndex, CommunicatorId>, std::vector<std::uint32_t>> by_kernel;
    for (std::uint32_t i = 0; i < rank.calls.size(); ++i) {
      const Call& call = rank.calls[i];
      const Signature& signature = rank.signature_of(call);
      if (call.collective != kNoIndex && call.span != kNoIndex && rank.spans[call.span].fused &&
          (signature.function == Function::kSend || signature.function == Function::kRecv)) {
        by_kernel[{call.span, signature.communicator}].push_back(i);
      }
    }
    for (auto& [kernel, calls] : by_kernel) {
      all.push_back({index, std::move(calls)});
    }
  }
  return all;
}

/// The kernels that exchange with each other, directly or not. Each list ascends by rank.
std::map<std::size_t, std::vector<const GroupedSends*>> connect_grouped_sends(
    const Job& job, const std::vector<GroupedSends>& all) {
  DisjointSets sets(all.size());
  std::unordered_map<std::uint32_t, std::size_t> first_end;
  for (std::size_t own = 0; own < all.size(); ++own) {
    for (const std::uint32_t call : all[own].calls) {
      sets.join(
          own,
          first_end.try_emplace(job.call({all[own].rank, call}).collective, own).first->second);
    }
  }
  std::map<std::size_t, std::vector<const GroupedSends*>> connected;
  for (std::size_t own = 0; own < all.size(); ++own) {
    connected[sets.find(own)].push_back(&all[own]);
  }
  return connected;
}

const Signature& first_signature(const Job& job, const GroupedSends& sends) {
  return job.signature({sends.rank, sends.calls.front()});
}

/// Every traced member takes part with one kernel. They send to themselves, which nothing else
/// does, or each sends to all others, of which a pipeline of two has only one.
bool is_all_to_all(const Job& job, const std::vector<const GroupedSends*>& members) {
  const Group& group = job.groups.at(first_signature(job, *members.front()).communicator);
  const auto traced = std::ranges::count_if(group.ranks, [&](const auto& member) {
    return std::ranges::binary_search(job.ranks, member.second, {}, &RankSummary::rank);
  });
  std::set<std::int32_t> positions;
  bool sends_to_itself = false;
  bool all_send_to_all = group.size > 2;
  for (const GroupedSends* member : members) {
    std::set<std::int32_t> peers;
    for (const std::uint32_t call : member->calls) {
      const Signature& signature = job.signature({member->rank, call});
      if (signature.peer < 0 || signature.peer >= group.size) {
        return false;
      }
      if (signature.function == Function::kSend) {
        peers.insert(signature.peer);
      }
    }
    const std::int32_t position = first_signature(job, *member).position;
    positions.insert(position);
    sends_to_itself = peers.erase(position) > 0 || sends_to_itself;
    all_send_to_all = all_send_to_all && std::ssize(peers) == group.size - 1;
  }
  return positions.size() == members.size() && std::ssize(members) >= traced &&
         (sends_to_itself || all_send_to_all);
}

std::vector<std::int64_t> split_of(const Job& job, const GroupedSends& member, std::int32_t size) {
  std::vector<std::int64_t> split(size);
  for (const std::uint32_t call : member.calls) {
    if (const Signature& send = job.signature({member.rank, call});
        send.function == Function::kSend) {
      split[send.peer] += std::max<std::int64_t>(send.bytes, 0);
    }
  }
  return split;
}

/// Turns each member's first call into the all-to-all, and takes the signature from its others.
void fold_members(Job& job, const std::vector<const GroupedSends*>& members) {
  const CommunicatorId communicator = first_signature(job, *members.front()).communicator;
  const std::int32_t size = job.groups.at(communicator).size;
  std::vector<std::vector<std::int64_t>> splits;
  std::set<std::int64_t> sizes;
  for (const GroupedSends* member : members) {
    const std::vector<std::int64_t>& split = splits.emplace_back(split_of(job, *member, size));
    for (std::int32_t peer = 0; peer < size; ++peer) {
      // A member may copy its own share by other means.
      if (peer != first_signature(job, *member).position || split[peer] > 0) {
        sizes.insert(split[peer]);
      }
    }
  }
  const std::uint32_t collective = add_collective(job, size, false);
  for (std::size_t place = 0; place < members.size(); ++place) {
    RankSummary& rank = job.ranks[members[place]->rank];
    Signature whole{.communicator = communicator,
                    .bytes = *sizes.begin(),
                    .position = first_signature(job, *members[place]).position,
                    .function = Function::kAllToAll,
                    .uneven = sizes.size() > 1};
    if (whole.uneven) {
      whole.bytes = std::reduce(splits[place].begin(), splits[place].end()) / size;
      whole.split = static_cast<std::uint32_t>(rank.splits.size());
      rank.splits.push_back(std::move(splits[place]));
    }
    for (const std::uint32_t call : members[place]->calls) {
      rank.calls[call].signature = kNoIndex;
    }
    Call& first = rank.calls[members[place]->calls.front()];
    first.signature = static_cast<std::uint32_t>(rank.signatures.size());
    first.sequence = kUnknown;
    first.collective = collective;
    rank.signatures.push_back(whole);
  }
}

void drop_folded_calls(RankSummary& rank) {
  if (std::erase_if(rank.calls, [](const Call& call) { return call.signature == kNoIndex; }) == 0) {
    return;
  }
  const std::vector<int> calls_in = rank.calls_in_spans();
  for (SpanIndex span = 0; span < rank.spans.size(); ++span) {
    rank.spans[span].fused = calls_in[span] > 1;
  }
}

}  // namespace

void fold_all_to_alls(Job& job) {
  const std::vector<GroupedSends> all = find_grouped_sends(job);
  for (const auto& [root, members] : connect_grouped_sends(job, all)) {
    if (is_all_to_all(job, members)) {
      fold_members(job, members);
    }
  }
  if (!all.empty()) {
    std::ranges::for_each(job.ranks, drop_folded_calls);
  }
}

double Exchanged::on_busiest_link() const {
  double most = 0;
  for (std::size_t participant = 0; participant < sent.size(); ++participant) {
    most = std::max(most, on_link(participant));
  }
  return most;
}

bool moves_tokens(const Job& job, const Collective& collective) {
  const Signature& signature = job.signature(job.participants_of(collective).front());
  return signature.split != kNoIndex &&
         job.groups.at(signature.communicator).role == GroupRole::kExpert;
}

std::optional<Exchanged> bytes_exchanged(const Job& job, const Collective& collective) {
  const std::span<const CallRef> members = job.participants_of(collective);
  const auto has_split = [&](CallRef member) {
    const Signature& own = job.signature(member);
    return own.split != kNoIndex && own.position >= 0 && own.position < std::ssize(members) &&
           job.ranks[member.rank].splits[own.split].size() == members.size();
  };
  if (!std::ranges::all_of(members, has_split)) {
    return std::nullopt;
  }
  const std::vector<double> none(members.size());
  Exchanged bytes{none, none, none};
  for (std::size_t from = 0; from < members.size(); ++from) {
    const auto& split = job.ranks[members[from].rank].splits[job.signature(members[from]).split];
    for (std::size_t to = 0; to < members.size(); ++to) {
      const auto part = static_cast<double>(split[job.signature(members[to]).position]);
      bytes.sent[from] += part;
      bytes.received[to] += part;
      bytes.kept[from] += from == to ? part : 0;
    }
  }
  return bytes;
}

}  // namespace dprof::analysis
