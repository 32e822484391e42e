#include "collector/host/python_hook.h"

#include <cstdlib>

namespace dprof::collector {

std::vector<std::pair<std::string, std::string>> python_environment(
    const std::filesystem::path& library_directory, const PythonOptions& options) {
  std::string features;
  features += options.garbage_collection ? "gc," : "";
  features += options.pytorch ? "pytorch," : "";
  features += options.stacks ? "stacks," : "";
  features += options.frames ? "frames," : "";
  if (features.empty()) {
    return {};
  }
  features.pop_back();
  std::string path = library_directory / "python";
  // An empty entry would put the working directory on the path.
  if (const char* users = std::getenv("PYTHONPATH"); users != nullptr && *users != '\0') {
    path += ':';
    path += users;
  }
  return {{"PYTHONPATH", path}, {"DPROF_PYTHON", features}};
}

}  // namespace dprof::collector
