// Serves the viewer on loopback. Other users of the host can reach the port, so every request needs
// a random token; and a web page elsewhere can point its own name at it, so the Host header must
// name loopback. The routes are fixed, and none of them opens a file that a request names.
#pragma once

#include "report/web/followed_run.h"

namespace dprof::report {

struct ViewerAddress {
  int port = 0;
  std::string url;  ///< With the token.
};

struct ViewedRuns {
  FollowedRun& run;
  std::filesystem::path input;  ///< Only names the page.
  /// Another run, against which the flame graph can set it. May be null.
  std::shared_ptr<const AnalysedRun> baseline;
  std::string baseline_name;
};

/// Listens on `port` (0: any free one), calls `on_ready`, and serves until the process ends. Throws
/// InputError if the port cannot be had.
void serve_viewer(const ViewedRuns& runs, int port,
                  const std::function<void(const ViewerAddress&)>& on_ready);

}  // namespace dprof::report
