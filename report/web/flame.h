// The flame graph's data: where the time of some ranks in some steps went, as two trees. One is GPU
// time by module, operator and kernel, and the other host time by Python line. Both are means for
// one rank in one step, so that any two parts of a run, or of two runs, can be compared.
#pragma once

#include "report/timeline/timeline.h"

namespace dprof::report {

/// A part of a run, in the words of the page's fields.
struct FlamePart {
  std::string ranks;  ///< "all", or a list such as "0-3,7".
  std::string steps;  ///< "all", a class such as "steady", or a list of iterations.

  friend auto operator<=>(const FlamePart&, const FlamePart&) = default;
};

struct FlameComparison {
  std::string title;
  FlamePart subject;
  std::optional<FlamePart> baseline;
  std::optional<std::size_t> finding;  ///< The one that it explains.
};

/// The usual step alone; then each finding's ranks against their peers, and the slow steps against
/// the steady ones.
std::vector<FlameComparison> flame_comparisons(const analysis::Result& result);

/// The JSON that `page/types.js` calls a Flame. Of many ranks or steps it reads a sample, and says
/// so. Throws UsageError.
std::string flame_json(const Timeline& timeline, const FlamePart& part);

}  // namespace dprof::report
