// The subcommands of `dprof`. Each is defined in the file of its name in this folder.
#pragma once

#include <vector>

#include "launch/cli/command.h"

namespace dprof::launch {

/// In the order in which the help lists them.
std::vector<Command> all_commands();

}  // namespace dprof::launch
