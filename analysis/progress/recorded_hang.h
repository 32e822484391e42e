// The hang of a run that dprof recorded, with what its missing ranks were last seen doing.
#pragma once

#include <optional>

#include "analysis/model/job.h"

namespace dprof::analysis {

/// A sentence on the range or call that the rank was last seen in.
std::string last_doing(const RankSummary& rank);

std::optional<Finding> find_hang(const Job& job, Nanos timeout_ns);

}  // namespace dprof::analysis
