// The flags of `nsys profile` that dprof lacks. A command line that was written for Nsight Systems
// still runs, with a line for each flag that has no effect.
#pragma once

#include <string>
#include <vector>

#include "launch/cli/command.h"

namespace dprof::launch {

/// For the parser only: the help and the manual leave them out.
std::vector<Option> lacking_nsys_flags();

/// A sentence for each of them that was given.
std::vector<std::string> describe_lacking_flags(const Arguments& arguments);

}  // namespace dprof::launch
