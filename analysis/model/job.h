// The ranks joined, in one window: one clock, calls matched, and iterations numbered alike.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "analysis/model/parallelism.h"
#include "analysis/model/rank_summary.h"
#include "analysis/model/result.h"
#include "analysis/model/serving.h"
#include "clocksync/clock_model.h"

namespace dprof::analysis {

/// Index into Job::ranks. It is not the rank's number, since ranks can be missing.
using RankIndex = std::uint32_t;

/// One call of one rank.
struct CallRef {
  RankIndex rank = 0;
  std::uint32_t call = 0;
};

enum class MatchState : std::uint8_t {
  kMatched,    ///< Every member's call was found.
  kPartial,    ///< Those of two or more members, but not of all.
  kUnmatched,  ///< One member's only.
};

/// How a collective's participants were chosen, where the trace names no group. Ascending in doubt.
enum class GroupGuess : std::uint8_t {
  kNone,    ///< Its group is named, or all ranks are in every call at the same time.
  kGrid,    ///< All ranks make the same calls, and were split into evenly spaced groups.
  kUnsure,  ///< The ranks differ, as the stages of a pipeline do, and were paired by time alone.
};

/// A collective, or a send with its receive. Every call belongs to exactly one.
struct Collective {
  std::int32_t expected_participants = 2;
  bool guessed = false;  ///< Matched by order and time, for want of sequence numbers.
  MatchState state = MatchState::kUnmatched;
  GroupGuess group_guess = GroupGuess::kNone;
  std::uint32_t first_participant = 0;  ///< Index into Job::participants.
  std::uint32_t participant_count = 0;
};

/// A communicator, as far as its members describe it.
struct Group {
  std::string name;  ///< Never empty, and no other group has it.
  std::int32_t size = kUnknown;
  std::map<std::int32_t, Rank> ranks;  ///< By position, with members that left no trace.
  std::string given_name{};            ///< The framework's, or "".
  std::optional<GroupRole> role{};
  bool role_is_inferred = false;
};

struct Job {
  AlignedInterval core = AlignedInterval::everything();  ///< See RankSlice.
  bool has_iterations = false;                           ///< Anywhere in the run.
  /// The iterations that this window counts. Its ranks also have some before and after them.
  int first_iteration = 0;
  int iteration_count = 0;
  std::vector<int> partial_iterations;  ///< The indices of those of that class, ascending.

  std::vector<RankSummary> ranks;   ///< Ascending.
  std::vector<RowIndex> first_row;  ///< For each rank: where its rows start in Result::rows.
  std::map<CommunicatorId, Group> groups;

  clocksync::ClockModel clocks;
  std::vector<clocksync::ClockFit> fits;  ///< One for each clock that a rank reads.
  std::vector<std::uint32_t> fit_index;   ///< For each rank. Equal on one clock.

  std::vector<Collective> collectives;  ///< In no particular order.
  std::vector<CallRef> participants;    ///< By rank, except that a sender comes first.

  std::map<std::string, std::int64_t> quality;

  bool is_whole_run() const { return core == AlignedInterval::everything(); }
  /// Whether this is the one window that counts it.
  bool counts(const Collective& collective) const {
    const CallRef first = participants[collective.first_participant];
    return holds(ranks[first.rank].slice.core, call(first).time);
  }
  /// An iteration's place among those that this window counts; -1 if it is not one of them.
  int period_of(int index) const {
    return index >= first_iteration && index < first_iteration + iteration_count
               ? index - first_iteration
               : -1;
  }

  /// `index` is an Iteration::index.
  bool is_partial(int index) const { return std::ranges::binary_search(partial_iterations, index); }

  std::span<const CallRef> participants_of(const Collective& collective) const {
    return {participants.data() + collective.first_participant, collective.participant_count};
  }
  const Call& call(CallRef member) const { return ranks[member.rank].calls[member.call]; }
  const Signature& signature(CallRef member) const {
    return ranks[member.rank].signature_of(call(member));
  }
  /// Null unless the member's kernel or MPI operation was seen to finish.
  const CallSpan* span(CallRef member) const { return ranks[member.rank].span_of(call(member)); }
  RowIndex row_of(RankIndex rank, const CallSpan& span) const {
    return first_row[rank] + ranks[rank].lanes[span.lane].row;
  }

  const clocksync::ClockFit& fit(RankIndex rank) const { return fits[fit_index[rank]]; }
  AlignedTime aligned(RankIndex rank, LocalTime time) const { return fit(rank).to_aligned(time); }
  AlignedInterval aligned(RankIndex rank, LocalInterval interval) const {
    return {aligned(rank, interval.start), aligned(rank, interval.end)};
  }
  /// How far a difference between two ranks' aligned times can be off: 0 on one clock, else the
  /// two bounds summed. Null if either clock is unaligned.
  std::optional<Nanos> uncertainty_ns(RankIndex a, RankIndex b) const {
    if (fit_index[a] == fit_index[b]) {
      return 0;
    }
    const std::optional<Nanos> first = fit(a).bound_ns();
    const std::optional<Nanos> second = fit(b).bound_ns();
    return first && second ? std::optional(*first + *second) : std::nullopt;
  }
};

}  // namespace dprof::analysis
