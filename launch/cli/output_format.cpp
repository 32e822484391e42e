#include "launch/cli/output_format.h"

#include <unistd.h>

namespace dprof::launch {

std::string output_format(const Arguments& arguments, const std::vector<std::string>& extensions) {
  for (const std::string& extension : extensions) {
    if (!arguments.has("format") && arguments.text("output").ends_with("." + extension)) {
      return extension;
    }
  }
  return arguments.text("format");
}

report::Style output_style(const std::string& path) {
  return path.empty() || path == "-" ? report::Style::of_descriptor(STDOUT_FILENO)
                                     : report::Style{};
}

}  // namespace dprof::launch
