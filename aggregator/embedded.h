// The aggregator that a job's first wrapper starts for that job alone.
#pragma once

#include <filesystem>

#include "aggregator/observer.h"
#include "transport/job.h"

namespace dprof::aggregator {

struct EmbeddedOptions {
  transport::Job job;
  /// Already claimed by the caller. The manifest is written if there is none.
  std::filesystem::path run_directory;
  /// The `SenderOptions::folder` of every wrapper.
  std::filesystem::path folder;
  bool single_host = false;  ///< Listen on loopback only.
  ObserverFactory observe{};
};

/// Makes a key, listens, publishes a rendezvous file, and serves until the job has ended or its
/// wrappers are gone. It takes over the process's signals and descriptor limit, so call it in a
/// detached process. Called again after that process was killed, it carries on with the same run.
/// Throws InputError if it cannot start.
void run_embedded(const EmbeddedOptions& options);

}  // namespace dprof::aggregator
