#include "analysis/matching/drafts.h"

#include <unordered_map>
#include <utility>

#include "trace/names.h"

namespace dprof::analysis {
namespace {

/// What the entries of one sequence have in common, on every member.
struct ChannelKey {
  CommunicatorId communicator;
  Function function = Function::kUnknown;
  std::int32_t sender = kUnknown;
  std::int32_t receiver = kUnknown;
  std::int32_t tag = 0;

  friend auto operator<=>(const ChannelKey&, const ChannelKey&) = default;
};

using SequenceAndReplay = std::pair<std::int64_t, std::uint32_t>;

struct SequenceHash {
  std::size_t operator()(const SequenceAndReplay& key) const noexcept {
    constexpr std::size_t kLargePrime = 1'000'003;
    return static_cast<std::size_t>(key.first) + key.second * kLargePrime;
  }
};

struct Channel {
  std::int32_t expected_members = 0;
  std::unordered_map<SequenceAndReplay, std::uint32_t, SequenceHash> drafts;
};

std::optional<ChannelKey> channel_key(const Signature& own) {
  if (own.communicator.value == 0) {
    return std::nullopt;
  }
  if (!is_point_to_point(own.function)) {
    return ChannelKey{own.communicator, own.function};
  }
  if (own.function == Function::kSendRecv || own.position == kUnknown || own.peer == kUnknown) {
    return std::nullopt;
  }
  const bool sends = own.function == Function::kSend;
  return ChannelKey{own.communicator, Function::kSend, sends ? own.position : own.peer,
                    sends ? own.peer : own.position, own.tag};
}

}  // namespace

void match_by_sequence(Job& job, Drafts& drafts) {
  std::map<ChannelKey, Channel> channels;
  for (RankSummary& rank : job.ranks) {
    std::vector<Channel*> channel_of;
    for (const Signature& signature : rank.signatures) {
      const std::optional<ChannelKey> key = channel_key(signature);
      channel_of.push_back(key ? &channels[*key] : nullptr);
      if (key) {
        channel_of.back()->expected_members =
            key->function == Function::kSend ? 2 : job.groups.at(key->communicator).size;
      }
    }
    for (Entry& entry : rank.entries) {
      Channel* channel = channel_of[entry.signature];
      if (channel == nullptr || entry.sequence == kUnknown) {
        continue;
      }
      const auto [draft, is_new] = channel->drafts.try_emplace({entry.sequence, entry.replay});
      if (is_new) {
        draft->second = drafts.add({channel->expected_members});
      }
      entry.operation = draft->second;
    }
  }
}

void Drafts::settle(Job& job) {
  std::vector<std::uint32_t> operation_of(drafts_.size(), kNoIndex);
  std::vector<std::int32_t> expected;
  for (RankSummary& rank : job.ranks) {
    for (Entry& entry : rank.entries) {
      const std::uint32_t draft = entry.operation;
      entry.operation = draft == kNoIndex ? kNoIndex : operation_of[draft];
      if (entry.operation == kNoIndex) {
        entry.operation = static_cast<std::uint32_t>(job.operations.size());
        job.operations.push_back({.guessed = draft != kNoIndex && drafts_[draft].guessed});
        expected.push_back(draft == kNoIndex ? 2 : drafts_[draft].expected_members);
      }
      if (draft != kNoIndex) {
        operation_of[draft] = entry.operation;
      }
      ++job.operations[entry.operation].member_count;
    }
  }
  std::uint32_t members = 0;
  for (std::size_t i = 0; i < job.operations.size(); ++i) {
    JointOperation& operation = job.operations[i];
    const std::int64_t count = std::exchange(operation.member_count, 0);
    operation.first_member = members;
    operation.state = count >= expected[i] ? MatchState::kMatched
                      : count > 1          ? MatchState::kPartial
                                           : MatchState::kUnmatched;
    members += count;
  }
  job.members.resize(members);
  for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
    const std::vector<Entry>& entries = job.ranks[rank].entries;
    for (std::uint32_t index = 0; index < entries.size(); ++index) {
      JointOperation& operation = job.operations[entries[index].operation];
      EntryRef* first = &job.members[operation.first_member];
      EntryRef& member = first[operation.member_count++];
      member = {rank, index};
      if (job.signature(member).function == Function::kSend) {
        std::swap(member, *first);
      }
    }
  }
}

}  // namespace dprof::analysis
