// The environment that makes every Python below the wrapper load dprof's start-up hook.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace dprof::collector {

struct PythonOptions {
  bool garbage_collection = true;
  bool pytorch = true;
  bool stacks = true;   ///< Whether the hook tells the wrapper where to sample them.
  bool frames = false;  ///< Python frames in stacks: for --sample and --cudabacktrace.
};

/// The variables to set for the command; none if nothing is asked for. `library_directory` holds
/// the injected libraries. The user's own PYTHONPATH is kept.
std::vector<std::pair<std::string, std::string>> python_environment(
    const std::filesystem::path& library_directory, const PythonOptions& options);

}  // namespace dprof::collector
