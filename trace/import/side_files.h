// Recognises the traces in a folder that belong to no rank: that of a server's front end, a file
// that merges the ranks for a viewer, a duplicate, and flight-recorder dumps. If they were read as
// ranks, they would be blamed.
#pragma once

#include <string>
#include <vector>

#include "trace/import/ranks.h"
#include "trace/import/recording.h"

namespace dprof::import {

/// Whether it would be passed over beside the traces of ranks.
bool may_be_side_file(const Recording& recording);

/// Removes the side files, but none that the user gave a rank. Returns a note for each.
std::vector<std::string> pass_over_side_files(std::vector<ImportedProcess>& processes,
                                              const RankAssignments& assignments);

}  // namespace dprof::import
