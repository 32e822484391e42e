#include "analysis/progress/dumped_stalls.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "analysis/model/wording.h"
#include "analysis/progress/departure.h"
#include "trace/flight_recorder.h"
#include "trace/names.h"

namespace dprof::analysis {
namespace {

bool is_collective(const FlightRecord& call) {
  return !is_point_to_point(call.function);
}

/// The sends and receives of one batch run together.
bool is_oldest(const Dump& dump, const FlightRecord& call) {
  const auto batch = [](const FlightRecord& each) {
    return std::tuple(each.communicator, each.collectives, each.transfers);
  };
  return batch(call) == batch(dump.unfinished.front());
}

const FlightRecord* oldest_collective(const Dump& dump) {
  const auto found = std::ranges::find_if(dump.unfinished, is_collective);
  return found == dump.unfinished.end() ? nullptr : &*found;
}

/// The calls with the same group, direction and peer as `like`.
std::vector<const FlightRecord*> transfers_like(const std::vector<FlightRecord>& calls,
                                                const FlightRecord& like) {
  std::vector<const FlightRecord*> found;
  for (const FlightRecord& call : calls) {
    if (call.communicator == like.communicator && call.function == like.function &&
        call.peer == like.peer) {
      found.push_back(&call);
    }
  }
  return found;
}

/// Groups with one description, such as "tp 1" and "tp 2", are of one size. So where the dumps do
/// not list the members, a group that fewer ranks were seen to use has one without a dump.
bool lacks_a_member(const DumpedJob& job, const DumpedGroup& group) {
  const auto description_of = [](std::string_view name) { return name.substr(0, name.rfind(' ')); };
  const std::string_view description = description_of(group.name);
  return !group.is_listed && description != kUndescribedGroup &&
         std::ranges::any_of(job.groups, [&](const auto& other) {
           return description_of(other.second.name) == description &&
                  other.second.ranks.size() > group.ranks.size();
         });
}

/// The other end's call for a send or a receive.
struct Counterpart {
  bool was_entered = false;
  const FlightRecord* unfinished = nullptr;
};

/// Sends and receives have no common number. They pair off in order: from the start of the job if
/// both dumps reach back to it, and otherwise from the oldest that is unfinished.
Counterpart counterpart_of(const Dump& dump, const FlightRecord& call, const Dump& peer,
                           std::int32_t own_position) {
  const bool from_start = dump.holds_every_call() && peer.holds_every_call() && !peer.calls.empty();
  const auto own = transfers_like(from_start ? dump.calls : dump.unfinished, call);
  const auto theirs = transfers_like(
      from_start ? peer.calls : peer.unfinished,
      {.communicator = call.communicator,
       .peer = own_position,
       .function = call.function == Function::kSend ? Function::kRecv : Function::kSend});
  const auto index = std::ranges::find(own, call.id, &FlightRecord::id) - own.begin();
  if (index >= std::ssize(theirs)) {
    return {};
  }
  return {true, is_pending(*theirs[index]) ? theirs[index] : nullptr};
}

}  // namespace

DumpedStalls::DumpedStalls(const DumpedJob& job, const Dissenters& dissenters,
                           HangTimeouts timeouts)
    : job_(job), dissenters_(dissenters), timeouts_(timeouts) {
  for (const auto& [rank, dump] : job.dumps) {
    for (const FlightRecord& call : dump.unfinished) {
      if (call.state == CallState::kStarted && is_collective(call)) {
        started_.emplace(call.communicator, call.collectives);
      }
    }
  }
  for (const auto& [rank, dump] : job.dumps) {
    standings_[rank] = standing_of(dump);
  }
}

DumpedStalls::Standing DumpedStalls::standing_of(const Dump& dump) const {
  if (dump.unfinished.empty()) {
    return Standing::kIdle;
  }
  const FlightRecord* oldest = oldest_collective(dump);
  if (oldest == nullptr) {
    return dump.unfinished.back().id < dump.calls.back().id ? Standing::kPosted
                                                            : Standing::kWaiting;
  }
  // It must have finished the oldest, if a peer has finished a later one that needed it.
  if (std::ranges::any_of(dump.unfinished, [&](const FlightRecord& call) {
        return &call != oldest && needs_every_member(call) &&
               call.collectives <= job_.groups.at(call.communicator).finished;
      })) {
    return Standing::kOvertaken;
  }
  const std::pair operation(oldest->communicator, oldest->collectives);
  if (const auto odd = dissenters_.find(operation);
      odd != dissenters_.end() && std::ranges::binary_search(odd->second, dump.rank)) {
    return Standing::kDissenting;
  }
  const bool has_not_started = is_oldest(dump, *oldest) && oldest->state == CallState::kEnqueued;
  return has_not_started && started_.contains(operation) ? Standing::kNotStarted
                                                         : Standing::kWaiting;
}

std::optional<Rank> DumpedStalls::peer_of(const FlightRecord& call) const {
  const std::vector<Rank>& ranks = job_.groups.at(call.communicator).ranks;
  const bool is_known = call.peer >= 0 && call.peer < std::ssize(ranks);
  return is_known ? std::optional(ranks[call.peer]) : std::nullopt;
}

std::string DumpedStalls::name_operation(const FlightRecord& call) const {
  const std::string& group = job_.groups.at(call.communicator).name;
  if (is_collective(call)) {
    return fmt::format("{} (collective {} on communicator '{}')", name_call(signature_of(call)),
                       call.collectives, group);
  }
  return fmt::format("{} (on communicator '{}')", name_call(signature_of(call)), group);
}

std::string DumpedStalls::name_with_place(const FlightRecord& call) const {
  const Where where = job_.where(call);
  return name_operation(call) + (where.file.empty() ? "" : " at " + name_place(where));
}

bool DumpedStalls::place_if_unknown(Rank rank, Stall& stall) const {
  const Dump* dump = job_.dump_of(rank);
  if (dump == nullptr || !dump->is_whole) {
    stall.without_dump.push_back(rank);
    return true;
  }
  if (dump->is_outdated) {
    stall.silent.push_back(rank);
  }
  return dump->is_outdated;
}

const FlightRecord* DumpedStalls::place(const Dump& member, const FlightRecord& own,
                                        Stall& stall) const {
  const Standing standing = standings_.at(member.rank);
  if (standing == Standing::kDissenting && &own == oldest_collective(member)) {
    stall.absent.push_back(member.rank);
    return nullptr;
  }
  const bool is_first = is_oldest(member, own);
  if (standing != Standing::kWaiting || !is_first) {
    stall.queued.push_back(member.rank);
  }
  if (standing != Standing::kWaiting || !(is_first || &own == oldest_collective(member))) {
    return nullptr;
  }
  stall.waiting.push_back(member.rank);
  return &own;
}

std::vector<const FlightRecord*> DumpedStalls::place_members(const FlightRecord& call,
                                                             Stall& stall) const {
  std::vector<const FlightRecord*> waiting;
  for (const Rank rank : job_.groups.at(call.communicator).ranks) {
    const Dump* member = job_.dump_of(rank);
    const FlightRecord* own =
        member == nullptr || member->is_outdated
            ? nullptr
            : member->unfinished_collective(call.communicator, call.collectives);
    if (own != nullptr) {
      waiting.push_back(place(*member, *own, stall));
    } else if (!place_if_unknown(rank, stall) &&
               job_.dumps.at(rank).counts_in(call.communicator).entered < call.collectives) {
      stall.absent.push_back(rank);
    }
  }
  std::erase(waiting, nullptr);
  stall.may_have_other_members = !job_.groups.at(call.communicator).is_listed;
  if (stall.may_have_other_members && stall.absent.empty() && stall.queued.empty()) {
    stall.without_dump = job_.missing;
  }
  return waiting;
}

void DumpedStalls::place_peer(const Dump& dump, const FlightRecord& call, Stall& stall) const {
  stall.waiting.push_back(dump.rank);
  const std::optional<Rank> rank = peer_of(call);
  if (!rank || place_if_unknown(*rank, stall)) {
    return;
  }
  const std::vector<Rank>& ranks = job_.groups.at(call.communicator).ranks;
  const auto position =
      static_cast<std::int32_t>(std::ranges::find(ranks, dump.rank) - ranks.begin());
  const Dump& peer = job_.dumps.at(*rank);
  const Counterpart counterpart = counterpart_of(dump, call, peer, position);
  if (!counterpart.was_entered) {
    stall.absent.push_back(*rank);
  } else if (counterpart.unfinished != nullptr && *rank != dump.rank) {
    place(peer, *counterpart.unfinished, stall);
  }
}

Stall DumpedStalls::examine(const Dump& dump, const FlightRecord& call) const {
  Stall stall{.operation = name_operation(call), .where = job_.where(call)};
  std::vector<const FlightRecord*> waits{&call};
  if (is_collective(call)) {
    waits = place_members(call, stall);
    const auto odd = dissenters_.find({call.communicator, call.collectives});
    stall.is_disputed = odd != dissenters_.end() && odd->second.empty();
  } else {
    place_peer(dump, call, stall);
  }
  if (stall.is_disputed) {
    stall.operation = fmt::format("collective {} on communicator '{}'", call.collectives,
                                  job_.groups.at(call.communicator).name);
  }
  for (auto* ranks :
       {&stall.waiting, &stall.absent, &stall.queued, &stall.silent, &stall.without_dump}) {
    std::ranges::sort(*ranks);
  }
  const bool has_absentee = !stall.absent.empty() || !stall.without_dump.empty() ||
                            std::ranges::any_of(stall.queued, [&](Rank rank) {
                              return standings_.at(rank) != Standing::kWaiting;
                            });
  const bool is_short = std::ranges::any_of(waits, [&](const FlightRecord* wait) {
    return wait->most_age_ns != kUnknown && wait->most_age_ns < timeouts_.with_absentee_ns;
  });
  const bool is_long = std::ranges::any_of(waits, [&](const FlightRecord* wait) {
    return is_collective(*wait) && wait->least_age_ns >= timeouts_.without_absentee_ns;
  });
  stall.overdue = is_long || ((has_absentee || stall.is_disputed) && !is_short);
  return stall;
}

bool DumpedStalls::may_have_failed_last(const Dump& dump) const {
  if (dump.calls.empty() || dump.calls.back().state != CallState::kReturned) {
    return false;
  }
  const FlightRecord& last = dump.calls.back();
  // A member that went on from it shows that it had finished.
  return std::ranges::none_of(job_.groups.at(last.communicator).ranks, [&](Rank rank) {
    const Dump* member = job_.dump_of(rank);
    return member != nullptr && !member->calls.empty() &&
           member->counts_in(last.communicator).entered >= last.collectives &&
           (member->calls.back().communicator != last.communicator ||
            member->calls.back().collectives != last.collectives);
  });
}

void DumpedStalls::add_failed_calls(std::vector<Stall>& stalls) const {
  std::set<Rank> absent;
  for (const Stall& stall : stalls) {
    absent.insert(stall.absent.begin(), stall.absent.end());
  }
  std::map<std::pair<CommunicatorId, std::int64_t>, Stall> failed;
  for (const Rank rank : absent) {
    const Dump& dump = job_.dumps.at(rank);
    if (standings_.at(rank) != Standing::kIdle || !may_have_failed_last(dump)) {
      continue;
    }
    const FlightRecord& last = dump.calls.back();
    const DumpedGroup& group = job_.groups.at(last.communicator);
    Stall& stall = failed[{last.communicator, last.collectives}];
    if (stall.waiting.empty()) {
      stall = {.operation = name_operation(last), .where = job_.where(last)};
      std::ranges::copy_if(job_.missing, std::back_inserter(stall.without_dump), [&](Rank each) {
        return !group.is_listed || std::ranges::count(group.ranks, each) > 0;
      });
      // A gap among the dumps would show, so the member that is lacking has a higher rank.
      if (job_.missing.empty() && lacks_a_member(job_, group)) {
        stall.without_dump.push_back({static_cast<std::int32_t>(job_.size)});
      }
    }
    stall.waiting.push_back(rank);
  }
  for (auto& [operation, stall] : failed) {
    if (!stall.without_dump.empty()) {
      stalls.push_back(std::move(stall));
    }
  }
}

std::vector<Stall> DumpedStalls::find() const {
  std::vector<Stall> stalls;
  std::set<std::pair<CommunicatorId, std::int64_t>> examined;
  for (const auto& [rank, dump] : job_.dumps) {
    if (dump.is_outdated || standings_.at(rank) != Standing::kWaiting) {
      continue;
    }
    const FlightRecord* collective = oldest_collective(dump);
    for (const FlightRecord& call : dump.unfinished) {
      if (&call == collective ? examined.emplace(call.communicator, call.collectives).second
                              : !is_collective(call) && is_oldest(dump, call)) {
        stalls.push_back(examine(dump, call));
      }
    }
  }
  std::erase_if(stalls, [](const Stall& stall) { return stall.waiting.empty(); });
  add_failed_calls(stalls);
  // Faults strike few ranks. If most dumps lag behind the others, the job was running.
  const auto lagging = std::ranges::count_if(job_.dumps, [&](const auto& each) {
    return each.second.is_outdated || standings_.at(each.first) == Standing::kOvertaken;
  });
  const bool is_hung =
      2 * lagging <= std::ssize(job_.dumps) && std::ranges::any_of(stalls, &Stall::overdue);
  for (Stall& stall : stalls) {
    stall.overdue = is_hung;
  }
  std::ranges::stable_sort(stalls, std::greater(), [](const Stall& stall) {
    return std::pair(!stall.absent.empty(), stall.waiting.size());
  });
  return stalls;
}

Absentee DumpedStalls::absentee(Rank rank) const {
  const Dump& dump = job_.dumps.at(rank);
  const std::string stuck_in_own_code = fmt::format(
      "Look at rank {} with `py-spy dump`, and in its log: it is stuck in its own code, or took a "
      "branch that skips this operation. The waiting ranks are victims.",
      rank.value);
  switch (standings_.at(rank)) {
    case Standing::kOvertaken:
      return {fmt::format("Rank {} stopped first: its peers finished calls that its dump shows as "
                          "unfinished, as after a GPU error.",
                          rank.value),
              fmt::format("Look for a CUDA error in the log of rank {}, and for an Xid in its "
                          "host's dmesg. The waiting ranks are victims.",
                          rank.value)};
    case Standing::kNotStarted:
      return {fmt::format("The GPU of rank {} never started {}.", rank.value,
                          name_operation(dump.unfinished.front())),
              fmt::format("Look at the GPU of rank {} with cuda-gdb, and for an Xid in its host's "
                          "dmesg: an earlier kernel there never ended.",
                          rank.value)};
    case Standing::kDissenting:
      return {fmt::format("Rank {} called {}, unlike the other members.", rank.value,
                          name_with_place(*oldest_collective(dump))),
              kFixTheMismatch};
    case Standing::kPosted:
      return {fmt::format("Rank {} may be waiting for its {}.", rank.value,
                          name_with_place(dump.unfinished.front())),
              stuck_in_own_code, true};
    default:
      const std::string unless_failed = fmt::format(
          "If the job has over {} ranks, look at those without a dump first: Gloo's calls fail "
          "when a member dies. ",
          job_.size);
      return {name_last_call(dump),
              (may_have_failed_last(dump) ? unless_failed : "") + stuck_in_own_code, false,
              name_departure(dump)};
  }
}

std::string DumpedStalls::name_last_call(const Dump& dump) const {
  if (dump.calls.empty()) {
    return fmt::format("Rank {} was in no communication.", dump.rank.value);
  }
  return fmt::format("The last call of rank {} was {}{}.", dump.rank.value,
                     name_with_place(dump.calls.back()),
                     may_have_failed_last(dump) ? ", which may have failed" : "");
}

std::string DumpedStalls::name_departure(const Dump& dump) const {
  std::vector<CallSite> sites;
  for (const FlightRecord& call : dump.calls) {
    if (!dump.unfinished.empty() && call.id <= dump.unfinished[0].id) {
      sites.push_back(site_of(call));
    }
  }
  const std::optional<Departure> departure = find_departure(sites);
  if (!departure) {
    return "";
  }
  const FlightRecord& usual = dump.calls[departure->usual];
  const Where where = job_.where(usual);
  return fmt::format(
      "Rank {} left its usual order: it called {}, where before it called {} on '{}'{}.",
      dump.rank.value, name_with_place(dump.calls[departure->call]), name_call(signature_of(usual)),
      job_.groups.at(usual.communicator).name,
      where.file.empty() ? "" : " at " + name_place(where));
}

}  // namespace dprof::analysis
