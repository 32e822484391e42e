// Where a trace names no groups, who communicated with whom is guessed from timing. A finding that
// would be false under another guess is withheld.
#include <fmt/format.h>

#include <array>

#include "analysis/model/wording.h"
#include "analysis/verdict/checks.h"
#include "trace/units.h"

namespace dprof::analysis::verdict {
namespace {

/// These are about one rank's own launches, copies and kernels, or about all ranks' step times.
constexpr std::array<std::string_view, 11> kKindsOfAnyGroups{
    "launch_bound",      "needless_sync", "pageable_copies", "small_copies", "allocation_in_loop",
    "low_occupancy",     "slow_steps",    "slow_link",       "hang",         "stall",
    "inefficient_kernel"};

/// Own time is a length on one rank, so a straggler needs only the right peers. Ranks that all make
/// the same calls are each other's peers. Otherwise a rank can be held only to its own other steps.
bool holds_in_any_groups(const Finding& finding, GroupGuess guess, std::size_t iterations) {
  if (finding.kind == "straggler") {
    return guess == GroupGuess::kGrid ||
           (!finding.iterations.empty() && 2 * finding.iterations.size() < iterations);
  }
  if (finding.kind == "jitter" || finding.kind == "gpu_starved") {
    return guess == GroupGuess::kGrid;
  }
  return std::ranges::count(kKindsOfAnyGroups, finding.kind) > 0;
}

}  // namespace

GroupGuess usual_guess(const RankCoverage& rank) {
  GroupGuess boldest = GroupGuess::kNone;
  for (const auto& [guess, periods] : rank.guessed_periods) {
    boldest = rank.recurs(periods) ? guess : boldest;
  }
  return boldest;
}

std::vector<BlindSpot> guessed_groups(const Sight& sight, std::vector<Finding>& findings) {
  GroupGuess guess = GroupGuess::kNone;
  const std::vector<Rank> ranks = sight.coverage.ranks_where([&](const RankCoverage& rank) {
    guess = std::max(guess, usual_guess(rank));
    return usual_guess(rank) != GroupGuess::kNone;
  });
  if (ranks.empty()) {
    return {};
  }
  const std::int64_t iterations =
      std::ranges::max_element(sight.coverage.ranks(), {}, &RankCoverage::iterations)->iterations;
  const std::size_t withheld = std::erase_if(findings, [&](const Finding& finding) {
    return !holds_in_any_groups(finding, guess, iterations);
  });
  for (Finding& finding : findings) {
    if (finding.gain_ns) {
      finding.evidence.emplace_back(
          "this holds in any groups, but its gain is for the guessed ones");
    }
  }
  const std::string withholding =
      withheld == 0
          ? ""
          : fmt::format(", and {} that {} on the guess {} withheld", counted(withheld, "finding"),
                        withheld == 1 ? "rests" : "rest", withheld == 1 ? "is" : "are");
  return {{BlindSpotKind::kGuessedGroups, ranks,
           fmt::format("The trace names no groups, so who communicates with whom on {} is guessed "
                       "from timing{}. {} records the groups{}.",
                       name_ranks(ranks), withholding, kRecordAll,
                       std::ranges::count(sight.run.processes, "nsys", &Process::recorder) > 0
                           ? "; `nsys export --type sqlite --include-blobs true` keeps those that "
                             "nsys recorded"
                           : "")}};
}

}  // namespace dprof::analysis::verdict
