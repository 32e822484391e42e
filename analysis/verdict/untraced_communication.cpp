// Communication that dprof did not record or could not match, so that no wait in it has a cause.
#include <fmt/format.h>

#include <set>

#include "analysis/model/wording.h"
#include "analysis/verdict/checks.h"
#include "trace/names.h"
#include "trace/units.h"

namespace dprof::analysis::verdict {
namespace {

constexpr BlindSpotKind kCommunicationKind = BlindSpotKind::kUntracedCommunication;
constexpr std::size_t kKernelsNamed = 4;

void add_refused_mpi(const Sight& sight, std::vector<BlindSpot>& spots) {
  std::map<std::string, std::set<Rank>> by_reason;
  for (const Process& process : sight.run.processes) {
    const std::vector<SourceStatus>& all = process.facts.sources;
    const auto last =
        std::ranges::find(all.rbegin(), all.rend(), string_id("mpi"), &SourceStatus::source);
    if (process.rank && process.role == ProcessRole::kRank && last != all.rend() &&
        !last->available) {
      by_reason[process.facts.strings[last->reason]].insert(*process.rank);
    }
  }
  for (const auto& [reason, distinct] : by_reason) {
    const std::vector<Rank> ranks(distinct.begin(), distinct.end());
    spots.push_back(
        {kCommunicationKind, ranks, fmt::format("On {}, {}.", name_ranks(ranks), reason)});
  }
}

/// The recurring unmatched communication of all ranks, either in Gloo or in kernels.
struct Unmatched {
  std::vector<Rank> ranks;
  std::set<std::string> names;
  double largest_pct = 0;  ///< Of the periods of the rank that has the most of one name.
};

Unmatched gather_unmatched(const Coverage& coverage, bool in_gloo) {
  Unmatched all;
  all.ranks = coverage.ranks_where([&](const RankCoverage& rank) {
    bool has_some = false;
    for (const auto& [name, recurrence] : rank.unmatched_communication) {
      if ((name == kGlooPrefix) == in_gloo && rank.recurs(recurrence.periods)) {
        has_some = true;
        all.names.insert(name);
        all.largest_pct = std::max(all.largest_pct, recurrence.share_pct());
      }
    }
    return has_some;
  });
  return all;
}

const char* name_of_period(const Sight& sight) {
  return sight.result.iteration_count() > 0 ? "a step" : "the run";
}

void add_unmatched_kinds(const Sight& sight, std::vector<BlindSpot>& spots) {
  const char* const whole = name_of_period(sight);
  if (const Unmatched gloo = gather_unmatched(sight.coverage, true); !gloo.ranks.empty()) {
    spots.push_back(
        {kCommunicationKind, gloo.ranks,
         fmt::format("Gloo takes up to {:.0f}% of {} on {}. Only its ranges were recorded, so a "
                     "wait in them counts as the rank's own time. A late rank spends least in the "
                     "`gloo:` ranges of `dprof stats RUN -r nvtx_sum --by-rank`.",
                     gloo.largest_pct, whole, name_ranks(gloo.ranks))});
  }
  if (const Unmatched kernels = gather_unmatched(sight.coverage, false); !kernels.ranks.empty()) {
    std::vector<std::string> names(kernels.names.begin(), kernels.names.end());
    names.resize(std::min(names.size(), kKernelsNamed));
    spots.push_back(
        {kCommunicationKind, kernels.ranks,
         fmt::format("Kernels that are named like communication count as compute, and one takes up "
                     "to {:.0f}% of {} on {}. If they wait for other ranks, add "
                     "`--comm-pattern '{}'`.",
                     kernels.largest_pct, whole, name_ranks(kernels.ranks),
                     fmt::join(names, "|"))});
  }
}

std::string how_to_record_calls(const Sight& sight) {
  const bool uses_gpu = std::ranges::any_of(sight.coverage.ranks(), &RankCoverage::has_gpu_work);
  return fmt::format("{} records NCCL, MPI and PyTorch's Gloo, but not sockets.{}", kRecordAll,
                     uses_gpu ? " If kernels of the job's own communicate, name them with "
                                "`--comm-pattern REGEX`."
                              : "");
}

bool lacks_gpu_work(const RankCoverage& rank) {
  return rank.uses_gpu && rank.measured_periods == 0;
}

/// Ranks that are missing, or whose kernels are, may be the other ends of unmatched calls.
bool lacks_peers(const Sight& sight) {
  return !sight.result.quality.missing_ranks.empty() ||
         std::ranges::any_of(sight.coverage.ranks(), lacks_gpu_work);
}

/// For ranks that no earlier spot explains.
void add_unmatched_ranks(const Sight& sight, std::vector<BlindSpot>& spots) {
  const std::vector<RankCoverage>& all = sight.coverage.ranks();
  const bool has_no_events = std::ranges::none_of(all, &RankCoverage::has_events);
  const bool may_lack_peers = lacks_peers(sight);
  std::set<Rank> explained;
  for (const BlindSpot& spot : spots) {
    explained.insert(spot.ranks.begin(), spot.ranks.end());
  }
  std::map<std::string, std::vector<Rank>> by_predicate;
  for (const RankCoverage& rank : all) {
    if (explained.contains(rank.rank) || !(rank.has_events || has_no_events) ||
        usual_guess(rank) == GroupGuess::kUnsure) {
      continue;
    }
    if (2 * rank.matched_calls < rank.calls_with_span) {
      if (!may_lack_peers) {
        by_predicate["calls that mostly match none on another rank"].push_back(rank.rank);
      }
    } else if (rank.is_matched() || lacks_gpu_work(rank)) {
      continue;
    } else if (rank.calls == 0) {
      by_predicate["no NCCL, MPI or Gloo call in the trace"].push_back(rank.rank);
    } else if (2 * rank.calls_with_span < rank.calls) {
      by_predicate["calls with no kernel, as when copy engines move the data"].push_back(rank.rank);
    } else {
      by_predicate["an NCCL, MPI or Gloo call in hardly any step"].push_back(rank.rank);
    }
  }
  for (const auto& [predicate, ranks] : by_predicate) {
    spots.push_back({kCommunicationKind, ranks,
                     fmt::format("{} {}, so nothing shows who waits for whom. {}",
                                 ranks_have(ranks), predicate, how_to_record_calls(sight))});
  }
}

/// A rank can match most of its calls, and yet do its waiting in the others.
void add_unmatched_waits(const Sight& sight, std::vector<BlindSpot>& spots) {
  // The ranks' traces can begin and end a little apart.
  constexpr std::int64_t kEndPeriods = 2;
  double largest_pct = 0;
  const std::vector<Rank> ranks = sight.coverage.ranks_where([&](const RankCoverage& rank) {
    const Recurrence& calls = rank.unmatched_calls;
    const bool recurs = rank.recurs(calls.periods) &&
                        (calls.periods > kEndPeriods || calls.periods == rank.periods);
    largest_pct = recurs ? std::max(largest_pct, calls.share_pct()) : largest_pct;
    return recurs;
  });
  if (!ranks.empty()) {
    spots.push_back(
        {kCommunicationKind, ranks,
         fmt::format("Calls that match none on another rank take up to {:.0f}% of {} on "
                     "{}, so nothing shows whom they wait for.{}",
                     largest_pct, name_of_period(sight), name_ranks(ranks),
                     sight.is_imported() ? fmt::format(" {} records each call's peer, also for a "
                                                       "receive from any source.",
                                                       kRecordAll)
                                         : "")});
  }
}

}  // namespace

std::vector<BlindSpot> untraced_communication(const Sight& sight) {
  if (!sight.has_several_ranks()) {
    return {};
  }
  std::vector<BlindSpot> spots =
      sight.spots_of(kCommunicationKind, {"graphs_traced_whole", "opaque_graphs",
                                          "nccl_captures_untraced", "nccl_communicators_untraced",
                                          "mpi_intercommunicators", "mpi_request_overflows"});
  add_refused_mpi(sight, spots);
  add_unmatched_kinds(sight, spots);
  if (sight.coverage.ranks().size() > 1) {
    add_unmatched_ranks(sight, spots);
  }
  if (spots.empty() && !lacks_peers(sight)) {
    add_unmatched_waits(sight, spots);
  }
  return spots;
}

}  // namespace dprof::analysis::verdict
