// Finds communication kernels that no table knows, by their behaviour.
//
// A compute kernel that starts 3 ms later on one rank also ends 3 ms later. A kernel that waits for
// its peers ends together with theirs, whenever it began. Only ranks that read one clock are
// compared, in a sample of the run, so no estimate of a clock can make a kernel look like that.
#pragma once

#include <string>
#include <vector>

#include "analysis/model/options.h"
#include "trace/run.h"

namespace dprof::analysis {

/// Their full names, sorted. `ranks` are the processes of each rank.
std::vector<std::string> find_waiting_kernels(const std::vector<std::vector<const Process*>>& ranks,
                                              const Options& options);

}  // namespace dprof::analysis
