// The report command, for `dprof-mpi`, which runs it with an analysis that is spread over machines.
#pragma once

#include "analysis/analyse.h"
#include "launch/cli/command.h"

namespace dprof::launch {

using Analyser = std::function<analysis::Analysis(const Run&, const analysis::Options&)>;

Command report_command_with(const Analyser& analyse);

}  // namespace dprof::launch
