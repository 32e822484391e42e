#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "launch/cli/inputs.h"
#include "trace/errors.h"

namespace dprof::launch {
namespace {

void write_stream(std::ostream& out, const std::string& name,
                  const std::function<void(std::ostream&)>& write) {
  if (out) {
    write(out);
  }
  if (!out.flush()) {
    throw InputError(fmt::format("cannot write {}: {}; choose another place with -o", name,
                                 std::strerror(errno)));
  }
}

}  // namespace

void write_output(const std::string& path, const std::function<void(std::ostream&)>& write) {
  namespace fs = std::filesystem;
  if (path.empty() || path == "-") {
    write_stream(std::cout, "to standard output", write);
    return;
  }
  // A device, a pipe or a link must be written through, not replaced.
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    std::ofstream out(path, std::ios::binary);
    write_stream(out, path, write);
    return;
  }
  const std::string draft = fmt::format("{}.{}.part", path, getpid());
  try {
    std::ofstream out(draft, std::ios::binary);
    write_stream(out, path, write);
    fs::rename(draft, path);
  } catch (...) {
    fs::remove(draft, ignored);
    throw;
  }
}

}  // namespace dprof::launch
