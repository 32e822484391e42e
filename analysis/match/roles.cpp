#include "analysis/match/roles.h"

#include <algorithm>
#include <map>

#include "trace/names.h"

namespace dprof::analysis {
namespace {

/// The rank whose data a rank awaits before it sends any of its own, in most iterations.
std::optional<RankIndex> upstream_of(const Job& job, RankIndex index) {
  const RankSummary& rank = job.ranks[index];
  std::map<RankIndex, int> votes;
  auto call = rank.calls.begin();
  const auto vote = [&](LocalInterval interval) {
    call = std::find_if(call, rank.calls.end(), [&](const Call& each) {
      return each.time >= interval.start && is_point_to_point(rank.signature_of(each).function);
    });
    if (call != rank.calls.end() && call->time < interval.end &&
        job.collectives[call->collective].participant_count == 2) {
      const CallRef sender = job.participants_of(job.collectives[call->collective]).front();
      votes[sender.rank] += job.signature(sender).function == Function::kSend ? 1 : 0;
    }
  };
  for (const HostIteration& iteration : rank.iterations) {
    vote(iteration.interval);
  }
  if (rank.iterations.empty()) {
    vote(LocalInterval::everything());
  }
  const auto most = std::ranges::max_element(votes, {}, [](auto pair) { return pair.second; });
  return most == votes.end() || most->second == 0 ? std::nullopt : std::optional(most->first);
}

std::vector<Role> if_even(std::vector<Role> stages) {
  const bool even = std::ranges::all_of(
      stages, [&](const Role& stage) { return stage.size() == stages.front().size(); });
  return even && stages.size() > 1 ? std::move(stages) : std::vector<Role>{};
}

/// By the positions in the groups that the framework names as pipelines. Neighbours may have
/// smaller ones of the same name.
std::vector<Role> named_stages(const Job& job) {
  std::map<Rank, std::pair<std::int32_t, std::int32_t>> size_and_position;
  for (const auto& [id, group] : job.groups) {
    for (auto member = group.ranks.begin();
         group.role == GroupRole::kPipeline && member != group.ranks.end(); ++member) {
      auto& known = size_and_position[member->second];
      known = std::max(known, {group.size, member->first});
    }
  }
  std::map<std::int32_t, Role> by_position;
  for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
    const auto own = size_and_position.find(job.ranks[rank].rank);
    if (own == size_and_position.end()) {
      return {};
    }
    by_position[own->second.second].push_back(rank);
  }
  std::vector<Role> stages;
  stages.reserve(by_position.size());
  for (auto& [position, stage] : by_position) {
    stages.push_back(std::move(stage));
  }
  return std::ssize(stages) == size_and_position.begin()->second.first ? if_even(std::move(stages))
                                                                       : std::vector<Role>{};
}

/// Empty unless the ranks form chains of one length. Tensor-parallel ranks of one stage may
/// exchange nothing with other stages, in which case the job is judged by its collectives.
std::vector<Role> find_stages(const Job& job) {
  std::vector<RankIndex> upstream;
  for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
    const std::optional<RankIndex> sender = upstream_of(job, rank);
    if (!sender) {
      return {};
    }
    upstream.push_back(*sender);
  }
  std::vector<Role> stages;
  for (RankIndex rank = 0; rank < upstream.size(); ++rank) {
    std::size_t depth = 0;
    for (RankIndex at = rank; upstream[at] != at; at = upstream[at]) {
      if (++depth == upstream.size()) {
        return {};
      }
    }
    stages.resize(std::max(stages.size(), depth + 1));
    stages[depth].push_back(rank);
  }
  return if_even(std::move(stages));
}

/// The functions and group sizes that a rank uses in at least every other iteration. Sends and
/// receives count only for a rank with no collectives.
std::vector<std::pair<Function, int>> usual_calls_of(const Job& job, const RankSummary& rank) {
  std::vector<std::size_t> uses(rank.signatures.size());
  for (const Call& call : rank.calls) {
    ++uses[call.signature];
  }
  std::map<std::pair<Function, int>, std::size_t> by_kind;
  for (std::size_t index = 0; index < uses.size(); ++index) {
    const Signature& signature = rank.signatures[index];
    const auto group = job.groups.find(signature.communicator);
    if (signature.recorded && signature.function != Function::kUnknown &&
        group != job.groups.end()) {
      by_kind[{signature.function, group->second.size}] += uses[index];
    }
  }
  std::vector<std::pair<Function, int>> usual;
  for (const auto& [kind, count] : by_kind) {
    if (2 * count > rank.iterations.size()) {
      usual.push_back(kind);
    }
  }
  const auto pairwise = [](auto kind) { return is_point_to_point(kind.first); };
  if (!std::ranges::all_of(usual, pairwise)) {
    std::erase_if(usual, pairwise);
  }
  return usual;
}

}  // namespace

std::vector<RankIndex> Roles::everyone() const {
  std::vector<RankIndex> ranks;
  for (const Role& role : all) {
    ranks.insert(ranks.end(), role.begin(), role.end());
  }
  return ranks;
}

Roles find_roles(const Job& job) {
  for (const auto find : {find_stages, named_stages}) {
    if (std::vector<Role> stages = find(job); !stages.empty()) {
      return {std::move(stages), true};
    }
  }
  std::map<std::pair<bool, std::vector<std::pair<Function, int>>>, Role> by_usual_calls;
  for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
    const RankSummary& summary = job.ranks[rank];
    by_usual_calls[{summary.has_gpu(), usual_calls_of(job, summary)}].push_back(rank);
  }
  Roles roles;
  for (auto& [usual, role] : by_usual_calls) {
    roles.all.push_back(std::move(role));
  }
  return roles;
}

}  // namespace dprof::analysis
