// The entry point of the analysis: a run in, a result out.
#pragma once

#include <memory>

#include "analysis/model/options.h"
#include "analysis/model/result.h"
#include "trace/run.h"

namespace dprof::analysis {

class PartLog;
class RankReader;
struct Scope;

/// Throws UsageError for an option that cannot be met, and InputError for a run with no rank.
Analysis analyse(const Run& run, const Options& options = {});

/// The options with the run's own --iteration and --hang-timeout, where they have none.
Options with_settings_of(const Run& run, Options options);

/// The same as `analyse` with another reader of the ranks, which has the options above. A run that
/// is partly taken from its history is read here alone.
Analysis analyse_with(const std::shared_ptr<RankReader>& reader, const Run& run,
                      const Options& options);

/// One part of a running job, for its history. The result has no use for `for_each_iteration`.
Analysis analyse_part(const Run& run, const Options& options, const Scope& scope, PartLog& log);

/// The `hang` and `mismatch` findings of a run that may still be growing. It reads all of `run`, so
/// a live caller passes just the end: at least the hang timeout and a step more. Throws InputError
/// for a run with no rank.
std::vector<Finding> check_progress(const Run& run, const Options& options = {});

}  // namespace dprof::analysis
