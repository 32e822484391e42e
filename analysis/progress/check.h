// Why a job stopped: ranks that never entered an operation, and ranks that disagree about one.
#pragma once

#include <vector>

#include "analysis/analyse.h"
#include "analysis/job.h"

namespace dprof::analysis {

/// The `hang` and `mismatch` findings of a run that may still be growing. It reads all of `run`, so
/// a live caller passes just the end: at least the hang timeout and a step more. Throws InputError
/// for a run with no rank.
std::vector<Finding> check_progress(const Run& run, const Options& options = {});

/// The same for ranks that are joined already.
std::vector<Finding> diagnose_progress(const Job& job, const Options& options);

/// Options::hang_timeout_ns, or its default for iterations of this length.
Nanos hang_timeout(const Options& options, std::optional<Nanos> median_iteration_ns);

}  // namespace dprof::analysis
