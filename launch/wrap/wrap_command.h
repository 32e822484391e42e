// The command line of dprof-wrap.
#pragma once

#include "launch/cli/command.h"

namespace dprof::launch {

/// Once it has started the user's command it does not return: the process ends as that does.
Command wrap_command();

}  // namespace dprof::launch
