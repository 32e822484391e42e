// What a wrapper does once its command has ended: deliver the last chunks and, if it is the job's
// first, show the report or say how to get it.
#pragma once

#include "launch/wrap/launcher.h"
#include "launch/wrap/options.h"
#include "launch/wrap/supervisor.h"
#include "transport/sender.h"

namespace dprof::launch {

struct Aftermath {
  Outcome outcome;
  bool had_work = false;          ///< Some process below this wrapper recorded a rank's work.
  bool killed_by_option = false;  ///< The wrapper itself sent the signal of --kill.
  std::filesystem::path claimed;  ///< The run directory, if this wrapper created it.
};

/// The longest that `conclude` should be given.
Nanos time_to_conclude(bool is_in_haste);

void conclude(const WrapOptions& options, const Membership& membership, const Aftermath& aftermath,
              transport::Sender& sender);

/// A path as the user would type it in a shell here.
std::string shell_path(const std::filesystem::path& path);

}  // namespace dprof::launch
