// The variables that make the command, and everything below it, load dprof's libraries.
#pragma once

#include <map>
#include <string>

#include "collector/stream/listener.h"
#include "launch/wrap/options.h"

namespace dprof::launch {

std::map<std::string, std::string> command_environment(const WrapOptions& options,
                                                       const collector::Listener& listener);

}  // namespace dprof::launch
