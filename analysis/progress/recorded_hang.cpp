#include "analysis/progress/recorded_hang.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/model/wording.h"
#include "analysis/progress/departure.h"
#include "analysis/progress/hang.h"
#include "analysis/progress/stalls.h"
#include "trace/units.h"

namespace dprof::analysis {
namespace {

const Activity* mpi_call_of(const RankSummary& rank) {
  const std::vector<Activity>& open = rank.last_seen.open;
  return !open.empty() && open.back().name.starts_with("MPI_") ? &open.back() : nullptr;
}

std::string departure_of(const RankSummary& rank) {
  // The calls that it is stuck in are the last, and have no end.
  std::size_t stuck = rank.calls.size();
  while (stuck > 0 && rank.span_of(rank.calls[stuck - 1]) == nullptr) {
    --stuck;
  }
  std::vector<CallSite> sites;
  for (std::size_t i = 0; i <= stuck && stuck < rank.calls.size(); ++i) {
    const Signature& call = rank.signature_of(rank.calls[i]);
    sites.emplace_back(call.communicator, call.function, call.peer, StringId{}, 0);
  }
  const std::optional<Departure> departure = find_departure(sites);
  return !departure
             ? ""
             : fmt::format("Rank {} left its usual order: it called {}, where before it called {}.",
                           rank.rank.value,
                           name_call(rank.signature_of(rank.calls[departure->call])),
                           name_call(rank.signature_of(rank.calls[departure->usual])));
}

std::string advice_for(const RankSummary& origin) {
  if (const Activity* call = mpi_call_of(origin)) {
    return fmt::format(
        "Check the source, tag or root that rank {} gives {}, and its peers' calls: it waits "
        "there for something that never comes.",
        origin.rank.value, call->name);
  }
  if (const std::optional<Ending>& ending = origin.last_seen.ending; ending && is_crash(*ending)) {
    return fmt::format("Look in the log or core file of rank {}: it {}.", origin.rank.value,
                       describe_ending(*ending));
  }
  return fmt::format(
      "Look at rank {}{} with `py-spy dump` or `gdb -p`, and in its log: it is stuck in its own "
      "code, or took a branch that skips this operation. The waiting ranks are victims.",
      origin.rank.value, origin.host.empty() ? "" : " on " + origin.host);
}

}  // namespace

std::string last_doing(const RankSummary& rank) {
  const LastSeen& seen = rank.last_seen;
  const std::string who = fmt::format("Rank {}", rank.rank.value);
  if (!seen.open.empty()) {
    const Activity& inner = seen.open.back();
    const std::string outer =
        seen.open.size() > 1 ? fmt::format(", within '{}'", seen.open.front().name) : "";
    const bool more_recent = seen.finished && seen.finished->interval.start >= inner.interval.start;
    return fmt::format(
        "{} was in '{}' for {}{}{}.", who, inner.name, format_duration(inner.interval.length()),
        outer, more_recent ? fmt::format(", and last finished '{}'", seen.finished->name) : "");
  }
  const std::string after = seen.finished ? fmt::format(" after '{}'", seen.finished->name) : "";
  if (seen.ending && seen.ending->kind == EndKind::kExited) {
    return fmt::format("{} exited{}.", who, after);
  }
  return fmt::format("{} recorded nothing{}.", who, after);
}

std::optional<Finding> find_hang(const Job& job, Nanos timeout_ns) {
  const std::vector<Stall> stalls = find_stalls(job, timeout_ns);
  if (stalls.empty()) {
    return std::nullopt;
  }
  return explain_hang(stalls, {.ranks = job.ranks.size()}, [&](Rank number) {
    const RankSummary& rank = *std::ranges::lower_bound(job.ranks, number, {}, &RankSummary::rank);
    // One that is inside MPI waits too, though for whom is not known, as in a receive from anyone.
    return Absentee{last_doing(rank), advice_for(rank), mpi_call_of(rank) != nullptr,
                    departure_of(rank)};
  });
}

}  // namespace dprof::analysis
