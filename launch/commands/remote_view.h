// `dprof view ssh://host/path`: the viewer runs beside the run, and a tunnel brings it here.
#pragma once

#include "launch/cli/command.h"

namespace dprof::launch {

bool is_remote_input(const std::string& operand);

/// Passes on the operands and the options, logs in once, and calls `on_ready` with the address at
/// this end. Returns an exit status when the connection ends.
int view_remotely(const Arguments& arguments,
                  const std::function<void(const std::string& url)>& on_ready);

}  // namespace dprof::launch
