// Detects traces that come from different runs. A log folder collects the traces of every run that
// wrote to it, and reading those as the ranks of one job would blame ranks that do not exist.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/import/recording.h"

namespace dprof::import {

/// Why the processes cannot be the ranks of one job, naming two of their files. Null if they can.
std::optional<std::string> sign_of_separate_jobs(const std::vector<ImportedProcess>& processes);

}  // namespace dprof::import
