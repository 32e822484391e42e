#include "analysis/match/group_roles.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "trace/names.h"

namespace dprof::analysis {
namespace {

/// A layer of experts dispatches and combines in each pass. A sharded embedding table does half of
/// that.
constexpr std::ptrdiff_t kFewestExpertExchanges = 4;
/// A smaller reduction is of a loss, a norm or a dot product, and not of a layer's activations.
constexpr std::int64_t kLeastActivationBytes = 1 << 10;
constexpr std::int64_t kLeastGradientBytes = 64 << 10;
/// Sharded parameters are gathered for all of a forward pass before any gradient is reduced.
/// Sequence parallelism reduces after each gather.
constexpr std::ptrdiff_t kFewestGathersOfShards = 3;

std::vector<std::string> words_of_name(std::string_view name) {
  std::vector<std::string> words(1);
  for (const unsigned char letter : name) {
    if (std::isalpha(letter) != 0) {
      words.back() += static_cast<char>(std::tolower(letter));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

std::optional<GroupRole> role_of_word(std::string_view word) {
  using enum GroupRole;
  static constexpr std::pair<std::string_view, GroupRole> kWords[] = {
      {"data", kData},       {"dp", kData},     {"ddp", kData},       {"fsdp", kData},
      {"hsdp", kData},       {"efsdp", kData},  {"replicate", kData}, {"replica", kData},
      {"shard", kData},      {"batch", kData},  {"tensor", kTensor},  {"tp", kTensor},
      {"etp", kTensor},      {"pp", kPipeline}, {"pipe", kPipeline},  {"pipeline", kPipeline},
      {"expert", kExpert},   {"ep", kExpert},   {"experts", kExpert}, {"cp", kContext},
      {"context", kContext}, {"dcp", kContext}, {"ulysses", kContext}};
  const auto* const found =
      std::ranges::find(kWords, word, &std::pair<std::string_view, GroupRole>::first);
  return found == std::end(kWords) ? std::nullopt : std::optional(found->second);
}

/// Megatron names all of its groups, also those with no role, such as EMBEDDING_GROUP.
bool is_named_for_something_else(const Group& group) {
  return group.given_name.find("_GROUP") != std::string::npos;
}

/// One member's calls in one group and one iteration.
class StepOfGroup {
 public:
  StepOfGroup(const RankSummary& rank, std::vector<const Call*> calls, const Group& group)
      : rank_(rank), calls_(std::move(calls)), group_(group) {}

  bool has_sends() const {
    return std::ranges::any_of(
        calls_, [&](const Call* call) { return is_point_to_point(of(call).function); });
  }

  /// For a group within one stage. `k` is the iteration's place among the rank's.
  std::optional<GroupRole> role(std::optional<std::size_t> k) const {
    // MPI programs exchange halos and reduce residuals, which are none of these.
    if (of(calls_.front()).library == Library::kMpi) {
      return std::nullopt;
    }
    if (std::ranges::count_if(calls_, [&](const Call* call) {
          return of(call).function == Function::kAllToAll && of(call).uneven;
        }) >= kFewestExpertExchanges) {
      return GroupRole::kExpert;
    }
    if (passes_round_a_ring()) {
      return GroupRole::kContext;
    }
    return k ? role_of_reductions(*k) : std::nullopt;
  }

 private:
  const Signature& of(const Call* call) const { return rank_.signature_of(*call); }
  bool reduces(const Call* call) const {
    return (of(call).function == Function::kAllReduce ||
            of(call).function == Function::kReduceScatter) &&
           of(call).bytes > 0;
  }

  /// Ring attention sends one way only, whereas a halo goes both ways.
  bool passes_round_a_ring() const {
    std::set<std::int32_t> directions;
    std::ptrdiff_t sends = 0;
    for (const Call* call : calls_) {
      if (const Signature& send = of(call);
          send.function == Function::kSend && send.peer != kUnknown && send.position != kUnknown) {
        directions.insert((send.peer - send.position + group_.size) % group_.size);
        ++sends;
      }
    }
    return group_.size > 2 && sends >= group_.size - 1 && 3 * sends >= std::ssize(calls_) &&
           (directions == std::set{1} || directions == std::set{group_.size - 1});
  }

  /// Activations are reduced from the first layer on, again and again at one size, while the GPU
  /// waits for them. Gradients exist only once the forward pass is over.
  std::optional<GroupRole> role_of_reductions(std::size_t k) const {
    std::map<std::int64_t, std::int64_t> bytes_by_size;
    std::int64_t bytes = 0;
    for (const Call* call : calls_) {
      if (reduces(call)) {
        bytes_by_size[of(call).bytes] += of(call).bytes;
        bytes += of(call).bytes;
      }
    }
    if (bytes == 0) {
      return std::nullopt;
    }
    const auto [size, bytes_at_size] =
        *std::ranges::max_element(bytes_by_size, {}, [](auto entry) { return entry.second; });
    const auto first = std::ranges::find_if(calls_, [&, size = size](const Call* call) {
      return reduces(call) && of(call).bytes == size;
    });
    const CallSpan* span = rank_.span_of(**first);
    if (span == nullptr) {
      return std::nullopt;
    }
    const RowSummary& row = rank_.rows[rank_.lanes[span->lane].row];
    const std::optional<LocalTime> early_until = row.iterations[k].early_until;
    if (!early_until) {
      return std::nullopt;
    }
    const bool gathers_shards = std::count_if(calls_.begin(), first, [&](const Call* call) {
                                  return of(call).function == Function::kAllGather &&
                                         of(call).bytes >= kLeastActivationBytes;
                                }) >= kFewestGathersOfShards;
    const bool repeats_one_size = bytes_at_size > size && 4 * bytes_at_size >= 3 * bytes;
    const bool is_awaited =
        2 * length_within(row.exposed_comm, span->interval) > span->interval.length();
    if (repeats_one_size && is_awaited && !gathers_shards && span->interval.start < *early_until) {
      return size >= kLeastActivationBytes ? std::optional(GroupRole::kTensor) : std::nullopt;
    }
    return bytes >= kLeastGradientBytes ? std::optional(GroupRole::kData) : std::nullopt;
  }

  const RankSummary& rank_;
  std::vector<const Call*> calls_;
  const Group& group_;
};

class RoleInference {
 public:
  RoleInference(Job& job, const Roles& roles) : job_(job) {
    for (std::size_t stage = 0; roles.are_stages && stage < roles.all.size(); ++stage) {
      for (const RankIndex rank : roles.all[stage]) {
        stage_of_[job.ranks[rank].rank] = stage;
      }
    }
  }

  /// Judges the rank's groups that no other member has judged. Each iteration has a vote.
  void judge_groups_of(const RankSummary& rank) {
    std::map<CommunicatorId, std::map<GroupRole, std::size_t>> votes;
    for (const Signature& signature : rank.signatures) {
      const Group& group = job_.groups.at(signature.communicator);
      if (signature.communicator.value != 0 && group.size > 1 && !group.role &&
          !is_named_for_something_else(group) && judged_.insert(signature.communicator).second) {
        votes[signature.communicator];
      }
    }
    const std::size_t steps = std::max<std::size_t>(rank.iterations.size(), 1);
    auto call = rank.calls.begin();
    for (std::size_t k = 0; k < steps && !votes.empty(); ++k) {
      const std::optional<std::size_t> own =
          rank.iterations.empty() ? std::nullopt : std::optional(k);
      const LocalTime end = own ? rank.iterations[k].interval.end : LocalTime::max();
      std::map<CommunicatorId, std::vector<const Call*>> by_group;
      for (; call != rank.calls.end() && call->time < end; ++call) {
        if (const CommunicatorId id = rank.signature_of(*call).communicator; votes.contains(id)) {
          by_group[id].push_back(&*call);
        }
      }
      for (auto& [id, calls] : by_group) {
        if (const std::optional<GroupRole> role = vote(rank, job_.groups.at(id), calls, own)) {
          ++votes[id][*role];
        }
      }
    }
    for (const auto& [id, by_role] : votes) {
      const auto most =
          std::ranges::max_element(by_role, {}, [](auto entry) { return entry.second; });
      // Set-up is no role, but gradients may be reduced in only one step of several.
      if (most != by_role.end() && most->second >= std::min<std::size_t>(2, (steps + 1) / 2) &&
          8 * most->second >= steps) {
        job_.groups.at(id).role = most->first;
        job_.groups.at(id).role_is_inferred = true;
      }
    }
  }

 private:
  std::optional<GroupRole> vote(const RankSummary& rank, const Group& group,
                                std::vector<const Call*> calls,
                                std::optional<std::size_t> k) const {
    const StepOfGroup step(rank, std::move(calls), group);
    std::set<std::size_t> stages;
    for (const auto& [position, member] : group.ranks) {
      if (const auto stage = stage_of_.find(member); stage != stage_of_.end()) {
        stages.insert(stage->second);
      }
    }
    if (stages.size() > 1) {
      return step.has_sends() ? std::optional(GroupRole::kPipeline) : std::nullopt;
    }
    return step.role(k);
  }

  Job& job_;
  std::map<Rank, std::size_t> stage_of_;
  std::set<CommunicatorId> judged_;
};

}  // namespace

std::optional<GroupRole> role_named(std::string_view name) {
  std::set<GroupRole> roles;
  for (const std::string& word : words_of_name(name)) {
    if (word == "and") {
      return std::nullopt;
    }
    if (const std::optional<GroupRole> role = role_of_word(word)) {
      roles.insert(*role);
    }
  }
  // EXPERT_DATA_PARALLEL_GROUP holds the replicas of an expert. Gradients are reduced over the
  // data-parallel and the context-parallel ranks together, as in mesh_dp_shard_cp.
  if (roles.size() > 1) {
    roles.erase(GroupRole::kExpert);
  }
  if (roles.contains(GroupRole::kData)) {
    roles.erase(GroupRole::kContext);
  }
  return roles.size() == 1 ? std::optional(*roles.begin()) : std::nullopt;
}

void infer_group_roles(Job& job, const Roles& roles) {
  RoleInference inference(job, roles);
  for (const RankSummary& rank : job.ranks) {
    inference.judge_groups_of(rank);
  }
}

}  // namespace dprof::analysis
