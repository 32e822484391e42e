#include "launch/wrap/command_environment.h"

#include <fmt/format.h>

#include "collector/host/python_hook.h"
#include "launch/wrap/installation.h"
#include "launch/wrap/launcher.h"

namespace dprof::launch {
namespace {

using Changes = std::map<std::string, std::string>;

void prepend(Changes& changes, const std::string& name, const std::string& item) {
  const std::string rest = changes.contains(name) ? changes[name] : own_variable(name);
  changes[name] = rest.empty() ? item : item + ":" + rest;
}

void preload(Changes& changes, const std::string& library) {
  const std::string folder = library_directory();
  if (folder.find(' ') == std::string::npos) {
    prepend(changes, "LD_PRELOAD", folder + "/" + library);
  } else {
    // A space separates the entries of LD_PRELOAD, but not those of the search path.
    prepend(changes, "LD_LIBRARY_PATH", folder);
    prepend(changes, "LD_PRELOAD", library);
  }
}

}  // namespace

Changes command_environment(const WrapOptions& options, const collector::Listener& listener) {
  Changes changes(listener.environment().begin(), listener.environment().end());
  if (options.traces(ring::kPythonSource)) {
    const bool wants_frames = options.cpu.stacks || options.tracing.backtraces;
    for (auto& [name, value] : collector::python_environment(
             library_directory(),
             {.stacks = options.python_samples_hz > 0, .frames = wants_frames})) {
      changes[name] = std::move(value);
    }
  }
  if (options.traces(ring::kMpiSource)) {
    preload(changes, "libdprof_mpi.so");
  }
  if (options.traces(ring::kOsSource)) {
    preload(changes, "libdprof_osrt.so");
    changes["DPROF_OSRT_THRESHOLD_NS"] = std::to_string(options.osrt_threshold_ns);
  }
  if (options.tracing.backtraces) {
    changes[ring::kBacktraceVariable] =
        fmt::to_string(fmt::join(options.backtrace_thresholds, ","));
  }
  if (changes.contains("LD_PRELOAD")) {
    // A program built with AddressSanitizer otherwise refuses to start after any preloaded library.
    prepend(changes, "ASAN_OPTIONS", "verify_asan_link_order=0");
  }
  return changes;
}

}  // namespace dprof::launch
