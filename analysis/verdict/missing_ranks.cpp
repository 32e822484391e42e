// Ranks that left no trace, or whose trace stops early.
#include <fmt/format.h>

#include "analysis/model/wording.h"
#include "analysis/verdict/checks.h"

namespace dprof::analysis::verdict {
namespace {

/// Captures that begin or end a step or two apart are usual.
constexpr std::int64_t kStaggeredIterations = 2;

std::string how_to_add_ranks(const Sight& sight) {
  return sight.is_imported()
             ? "Profile every rank, and give dprof the folder with all of their files."
             : "Start every rank under dprof-wrap, and add other aggregators' shards or a host's "
               "spool with `dprof merge RUN PART...`.";
}

std::vector<Rank> ranks_without_trace(const Sight& sight) {
  std::vector<Rank> ranks = sight.result.quality.missing_ranks;
  // If no rank has events, it is not ranks that are missing but what they do.
  if (std::ranges::any_of(sight.coverage.ranks(), &RankCoverage::has_events)) {
    for (const RankCoverage& rank : sight.coverage.ranks()) {
      if (!rank.has_events) {
        ranks.push_back(rank.rank);
      }
    }
  }
  std::ranges::sort(ranks);
  return ranks;
}

/// Whether the only rank calls peers that no file or launcher numbers.
bool has_unknown_peers(const Sight& sight) {
  const RankCoverage& rank = sight.coverage.ranks().front();
  return !sight.has_several_ranks() && 2 * rank.matched_calls < rank.calls_with_span;
}

}  // namespace

std::vector<BlindSpot> missing_ranks(const Sight& sight) {
  constexpr BlindSpotKind kKind = BlindSpotKind::kMissingRanks;
  std::vector<BlindSpot> spots =
      sight.spots_of(kKind, {"merged_processes", "ranks_with_several_processes"});
  if (const std::vector<Rank> ranks = ranks_without_trace(sight); !ranks.empty()) {
    spots.push_back({kKind, ranks,
                     fmt::format("{} no trace, so a fault there looks like slow communication. {}",
                                 ranks_have(ranks), how_to_add_ranks(sight))});
  } else if (has_unknown_peers(sight)) {
    spots.push_back(
        {kKind,
         {},
         "This rank communicates with others that have no trace. " + how_to_add_ranks(sight)});
  }

  const Quality& quality = sight.result.quality;
  if (!quality.failure.empty()) {
    const bool is_explained = std::ranges::count(sight.result.memory.errors, ErrorOutcome::kFatal,
                                                 &MemoryError::outcome) > 0;
    spots.push_back({kKind, quality.failed_ranks,
                     capitalised(quality.failure) + ", so the job did not finish." +
                         (is_explained ? "" : " Its own output should say why.")});
    return spots;
  }
  const std::int64_t most =
      std::ranges::max_element(sight.coverage.ranks(), {}, &RankCoverage::iterations)->iterations;
  const std::vector<Rank> cut_short = sight.coverage.ranks_where([&](const RankCoverage& rank) {
    return rank.iterations > 0 && 2 * rank.iterations + kStaggeredIterations < most;
  });
  if (!cut_short.empty()) {
    spots.push_back(
        {kKind, cut_short,
         fmt::format("{} a trace of under half of the {} iterations. Capture the same "
                     "ones on every rank, as `dprof-wrap --iterations A-B COMMAND` does.",
                     ranks_have(cut_short), most)});
  }
  return spots;
}

}  // namespace dprof::analysis::verdict
