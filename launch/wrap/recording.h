// Everything that a wrapper does besides supervising: it joins its job, then collects and sends
// until the command has ended, then concludes. The command waits for none of it.
#pragma once

#include <future>

#include "collector/stream/listener.h"
#include "launch/wrap/launcher.h"
#include "launch/wrap/options.h"
#include "launch/wrap/supervisor.h"

namespace dprof::launch {

struct RunningCommand {
  pid_t pid = 0;
  LocalTime start;
  std::shared_future<Outcome> outcome;
  int ended = -1;  ///< A descriptor that becomes readable when `outcome` is ready.
};

/// `membership` is null around one node of a torchrun job, whose workers will tell it.
void record(const WrapOptions& options, const std::optional<Membership>& membership,
            const RunningCommand& command, collector::Listener& listener);

}  // namespace dprof::launch
