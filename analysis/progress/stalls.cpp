#include "analysis/progress/stalls.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "analysis/model/sync_pattern.h"
#include "analysis/model/wording.h"
#include "trace/names.h"

namespace dprof::analysis {
namespace {

/// How far one rank has got in each of its sequences of operations.
class Headway {
 public:
  explicit Headway(const RankSummary& rank) {
    for (const Call& call : rank.calls) {
      const Signature& signature = rank.signature_of(call);
      raise(counts_[key_of(signature, call)], count_of(call) + 1);
      if (!is_point_to_point(signature.function)) {
        raise(ordinals_[signature.communicator], call.ordinal + 1);
      }
      last_entered_[static_cast<std::size_t>(signature.library)] = call.time;
    }
  }

  /// Whether it has reached the place of another member's call. Its own record may be lost, or be
  /// of another function.
  bool has_reached(Signature signature, const Call& call) {
    if (is_point_to_point(signature.function)) {
      signature.function =
          signature.function == Function::kSend ? Function::kRecv : Function::kSend;
      signature.peer = signature.position;
    } else if (call.ordinal != kUnknown) {
      return ordinals_[signature.communicator] > call.ordinal;
    }
    return counts_[key_of(signature, call)] > count_of(call);
  }

  LocalTime last_entered(Library library) const {
    return last_entered_[static_cast<std::size_t>(library)];
  }

 private:
  using Key = std::tuple<CommunicatorId, Function, std::int32_t, std::int32_t, std::int64_t>;

  // An operation in a CUDA graph keeps its sequence number and counts its replays.
  static Key key_of(const Signature& signature, const Call& call) {
    return {signature.communicator, signature.function,
            is_point_to_point(signature.function) ? signature.peer : kUnknown, signature.tag,
            call.replay > 0 ? call.sequence : kUnknown};
  }
  static std::int64_t count_of(const Call& call) {
    return call.replay > 0 ? call.replay : call.sequence;
  }
  static void raise(std::int64_t& most, std::int64_t value) { most = std::max(most, value); }

  std::map<Key, std::int64_t> counts_;
  std::map<CommunicatorId, std::int64_t> ordinals_;
  std::array<LocalTime, 3> last_entered_{};
};

bool is_blocked_in_mpi(const LastSeen& seen) {
  return std::ranges::any_of(seen.open,
                             [](const Activity& a) { return a.name.starts_with("MPI_"); }) ||
         (seen.finished && seen.finished->name.starts_with("MPI_Test"));
}

std::string name_operation(const Job& job, CallRef member) {
  const Signature& signature = job.signature(member);
  const Call& call = job.call(member);
  const std::string place = call.ordinal != kUnknown && !is_point_to_point(signature.function)
                                ? fmt::format("collective {}", call.ordinal)
                            : call.replay > 0 ? fmt::format("graph replay {}", call.replay)
                                              : fmt::format("number {}", call.sequence);
  return fmt::format("{} ({} on communicator '{}')", name_call(signature), place,
                     job.groups.at(signature.communicator).name);
}

class StallFinder {
 public:
  StallFinder(const Job& job, Nanos timeout_ns) : job_(job), timeout_ns_(timeout_ns) {}

  /// How long the member has been in its operation without finishing it.
  std::optional<Nanos> stuck_for(CallRef member) const {
    const LastSeen& seen = job_.ranks[member.rank].last_seen;
    const std::optional<LocalTime> until = stuck_until(seen);
    const Signature& signature = job_.signature(member);
    if (!until) {
      return std::nullopt;
    }
    if (const CallSpan* span = job_.span(member)) {
      // A watchdog that aborts NCCL ends the kernel, though nothing has arrived. Gloo times out.
      const bool aborted = signature.library != Library::kMpi &&
                           span->interval.length() >= timeout_ns_ &&
                           contact_of(signature, span->interval).receives();
      return aborted ? std::optional(*until - span->interval.start) : std::nullopt;
    }
    // A receive may be posted long before anyone needs it.
    if (signature.library == Library::kMpi && is_point_to_point(signature.function) &&
        !is_blocked_in_mpi(seen)) {
      return std::nullopt;
    }
    return *until - job_.call(member).time;
  }

  std::optional<Stall> examine(const Collective& collective) {
    Stall stall;
    CallRef first;
    Nanos longest_ns = -1;
    for (const CallRef member : job_.participants_of(collective)) {
      if (const std::optional<Nanos> lasted = stuck_for(member)) {
        stall.waiting.push_back(job_.ranks[member.rank].rank);
        stall.overdue = stall.overdue || (*lasted >= timeout_ns_ && has_stopped(member));
        if (*lasted > longest_ns) {
          first = member;
          longest_ns = *lasted;
        }
      }
    }
    if (longest_ns < 0) {
      return std::nullopt;
    }
    const AlignedTime since = job_.aligned(first.rank, job_.call(first).time);
    const AlignedInterval wait{since, since + longest_ns};
    bool absent_for_long = false;
    for (const Rank rank : not_in(collective, first)) {
      absent_for_long = place(rank, first, wait, stall) || absent_for_long;
    }
    std::ranges::sort(stall.waiting);
    std::ranges::sort(stall.absent);
    stall.interval = wait;
    stall.operation = name_operation(job_, first);
    stall.overdue = stall.overdue && absent_for_long;
    return stall.absent.empty() && stall.silent.empty() ? std::nullopt : std::optional(stall);
  }

 private:
  Headway& headway(RankIndex rank) {
    return headways_.try_emplace(rank, job_.ranks[rank]).first->second;
  }

  /// Without kernels, only the end of enqueuing shows that an operation has not finished.
  bool has_stopped(CallRef member) {
    const std::optional<LocalTime> until = stuck_until(job_.ranks[member.rank].last_seen);
    const LocalTime last = headway(member.rank).last_entered(job_.signature(member).library);
    return until && *until - last >= timeout_ns_ - std::min(timeout_ns_ / 2, kSecond);
  }

  std::vector<Rank> not_in(const Collective& collective, CallRef member) const {
    const Signature& signature = job_.signature(member);
    std::vector<Rank> present;
    for (const CallRef each : job_.participants_of(collective)) {
      present.push_back(job_.ranks[each.rank].rank);
    }
    std::vector<Rank> others;
    for (const auto& [position, rank] : job_.groups.at(signature.communicator).ranks) {
      const bool needed = !is_point_to_point(signature.function) || position == signature.peer;
      if (needed && !std::ranges::binary_search(present, rank)) {
        others.push_back(rank);
      }
    }
    return others;
  }

  /// Files a rank that has no call. Returns whether it was absent for the whole timeout.
  bool place(Rank number, CallRef first, AlignedInterval wait, Stall& stall) {
    const auto rank = std::ranges::lower_bound(job_.ranks, number, {}, &RankSummary::rank);
    if (rank == job_.ranks.end() || rank->rank != number) {
      stall.silent.push_back(number);
      return false;
    }
    const auto index = static_cast<RankIndex>(rank - job_.ranks.begin());
    if (headway(index).has_reached(job_.signature(first), job_.call(first))) {
      return false;
    }
    const LocalTime since = job_.fit(index).to_local(wait.start);
    const bool captured = !rank->any_capture.empty() && rank->any_capture.back().start <= since &&
                          rank->any_capture.back().end == LocalTime::max();
    // A live check sees only the end of a run, and this rank may have entered just before that.
    const bool cut_away = rank->calls.empty() && job_.call(first).sequence > 0;
    const Nanos heard_for = rank->last_seen.ending      ? wait.length()
                            : rank->last_seen.heartbeat ? *rank->last_seen.heartbeat - since
                                                        : -kHeartbeatLag;
    if (!captured || cut_away ||
        heard_for + kHeartbeatLag <= std::min(wait.length(), timeout_ns_ + kHeartbeatLag)) {
      stall.silent.push_back(number);
      return false;
    }
    stall.absent.push_back(number);
    return heard_for >= timeout_ns_;
  }

  const Job& job_;
  Nanos timeout_ns_;
  std::map<RankIndex, Headway> headways_;
};

/// What a rank enqueued after its oldest stall is overdue only because of that one.
void keep_oldest_overdue(std::vector<Stall>& stalls) {
  std::set<Rank> seen;
  bool any_is_kept = false;
  for (Stall& stall : stalls) {
    const std::size_t seen_before = seen.size();
    seen.insert(stall.waiting.begin(), stall.waiting.end());
    stall.overdue = stall.overdue && (seen.size() > seen_before || !any_is_kept);
    any_is_kept = any_is_kept || stall.overdue;
  }
}

}  // namespace

std::optional<LocalTime> stuck_until(const LastSeen& seen) {
  const std::optional<Ending>& ending = seen.ending;
  if (!seen.heartbeat || (ending && ending->kind != EndKind::kSignalled && ending->code == 0)) {
    return std::nullopt;
  }
  return ending ? std::max(*seen.heartbeat, ending->time) : *seen.heartbeat;
}

std::vector<Stall> find_stalls(const Job& job, Nanos timeout_ns) {
  StallFinder finder(job, timeout_ns);
  std::vector<const Collective*> incomplete;
  bool any_is_old = false;
  for (const Collective& collective : job.collectives) {
    if (collective.state == MatchState::kMatched || collective.guessed) {
      continue;
    }
    incomplete.push_back(&collective);
    any_is_old =
        any_is_old || std::ranges::any_of(job.participants_of(collective), [&](CallRef member) {
          return finder.stuck_for(member) >= timeout_ns;
        });
  }
  if (!any_is_old) {
    return {};
  }
  std::vector<Stall> stalls;
  for (const Collective* collective : incomplete) {
    if (std::optional<Stall> stall = finder.examine(*collective)) {
      stalls.push_back(std::move(*stall));
    }
  }
  if (std::ranges::none_of(stalls, &Stall::overdue)) {
    return {};
  }
  std::ranges::stable_sort(stalls, {}, [](const Stall& stall) {
    return stall.interval.value_or(AlignedInterval()).start;
  });
  keep_oldest_overdue(stalls);
  return stalls;
}

}  // namespace dprof::analysis
