#include <fmt/format.h>

#include <algorithm>

#include "analysis/model/wording.h"
#include "report/web/flame.h"

namespace dprof::report {
namespace {

using analysis::IterationClass;

/// A file carries both sides of each.
constexpr std::size_t kMostComparedFindings = 3;
/// A list has to fit an address.
constexpr std::size_t kMostListedNumbers = 256;

std::string number_list(std::vector<int> numbers) {
  numbers.resize(std::min(numbers.size(), kMostListedNumbers));
  return format_numbers(numbers, kMostListedNumbers);
}

std::int64_t steps_of_class(const analysis::Result& result, IterationClass iteration_class) {
  const auto total = result.classes.find(iteration_class);
  return total == result.classes.end() ? 0 : total->second.iterations;
}

/// The stages of a pipeline run different code, so a rank's peers are those of its own stage, if it
/// has any there.
std::vector<int> peers_of(const analysis::Result& result, const std::vector<Rank>& ranks) {
  const auto& layout = result.parallelism.layout;
  const auto pipeline =
      std::ranges::find(layout, analysis::GroupRole::kPipeline, &analysis::Dimension::role);
  const auto stage_of = [&](Rank rank) {
    return pipeline != layout.end() && pipeline->coordinates.contains(rank)
               ? pipeline->coordinates.at(rank)
               : kUnknown;
  };
  std::vector<int> others;
  std::vector<int> of_its_stage;
  for (const analysis::Row& row : result.rows) {
    if (std::ranges::count(ranks, row.rank) == 0 &&
        (others.empty() || others.back() != row.rank.value)) {
      others.push_back(row.rank.value);
      if (stage_of(row.rank) == stage_of(ranks.front())) {
        of_its_stage.push_back(row.rank.value);
      }
    }
  }
  return of_its_stage.empty() ? others : of_its_stage;
}

std::optional<FlameComparison> against_peers(const analysis::Result& result, std::size_t index,
                                             const std::string& usual_steps) {
  const analysis::Finding& finding = result.findings[index];
  std::vector<int> blamed;
  for (const Rank rank : finding.ranks) {
    if (std::ranges::count(result.rows, rank, &analysis::Row::rank) > 0) {
      blamed.push_back(rank.value);
    }
  }
  // A finding without a gain is a hang or the like, which a mean step does not show.
  if (blamed.empty() || !finding.gain_ns) {
    return std::nullopt;
  }
  const std::vector<int> peers = peers_of(result, finding.ranks);
  if (peers.empty()) {
    return std::nullopt;
  }
  const std::int64_t late_steps = std::ssize(finding.iterations);
  const bool is_usual =
      late_steps == 0 || 2 * late_steps > steps_of_class(result, IterationClass::kSteady);
  const std::string steps = is_usual ? usual_steps : number_list(finding.iterations);
  const std::string when = is_usual ? ""
                                    : fmt::format(", in iteration{} {}", late_steps > 1 ? "s" : "",
                                                  format_numbers(finding.iterations, 3));
  return FlameComparison{fmt::format("{} against {} peers{}", analysis::name_ranks(finding.ranks),
                                     finding.ranks.size() > 1 ? "their" : "its", when),
                         {number_list(blamed), steps},
                         FlamePart{number_list(peers), steps},
                         index};
}

}  // namespace

std::vector<FlameComparison> flame_comparisons(const analysis::Result& result) {
  const std::string usual = result.steady ? "steady" : "all";
  std::vector<FlameComparison> comparisons{{result.steady                  ? "the steady step"
                                            : result.iteration_count() > 0 ? "all steps"
                                                                           : "the whole run",
                                            {"all", usual}}};
  for (std::size_t i = 0; i < result.findings.size(); ++i) {
    const analysis::Finding& finding = result.findings[i];
    if (comparisons.size() > kMostComparedFindings) {
      break;
    }
    if (finding.kind == "slow_steps" && result.steady) {
      comparisons.push_back({fmt::format("iteration{} {} against the steady step",
                                         finding.iterations.size() > 1 ? "s" : "",
                                         format_numbers(finding.iterations, 3)),
                             {"all", number_list(finding.iterations)},
                             FlamePart{"all", usual},
                             i});
    } else if (std::optional<FlameComparison> comparison = against_peers(result, i, usual)) {
      comparisons.push_back(std::move(*comparison));
    }
  }
  if (result.steady && steps_of_class(result, IterationClass::kSlow) > 0) {
    comparisons.push_back(
        {"the slow steps against the steady one", {"all", "slow"}, FlamePart{"all", usual}});
  }
  return comparisons;
}

}  // namespace dprof::report
