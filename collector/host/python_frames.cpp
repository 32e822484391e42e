#include "collector/host/python_frames.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/host/system.h"
#include "trace/frames.h"
#include "trace/units.h"

namespace dprof::collector {

PythonFrames::PythonFrames(pid_t pid)
    : path_(fmt::format("/proc/{0}/root/tmp/perf-{0}.map", pid)) {}

void PythonFrames::refresh() {
  if (!file_.is_open()) {
    // Anyone may put anything in /tmp.
    struct stat status {};
    if (lstat(path_.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_uid != geteuid()) {
      return;
    }
    file_.open(path_);
  }
  file_.clear();
  for (std::string piece; std::getline(file_, piece);) {
    unfinished_line_ += piece;
    if (!file_.eof()) {
      add(unfinished_line_);
      unfinished_line_.clear();
    }
  }
}

// "7f3a5c001000 b py::Model.forward:/home/me/train.py"
void PythonFrames::add(std::string_view line) {
  constexpr std::string_view kPrefix = " py::";
  const std::size_t prefix = line.find(kPrefix);
  const std::vector<std::string_view> numbers = split(line.substr(0, prefix), ' ');
  if (prefix == std::string_view::npos || numbers.size() != 2) {
    return;
  }
  const std::string_view rest = line.substr(prefix + kPrefix.size());
  const std::string_view path = rest.substr(rest.find(':') + 1);
  const std::string name = fmt::format("{} ({})", rest.substr(0, rest.find(':')), file_name(path));
  trampolines_[parse_unsigned(numbers[0], 16).value_or(0)] = {
      parse_unsigned(numbers[1], 16).value_or(0), printable(name)};
}

const std::string* PythonFrames::name_at(std::uint64_t address) const {
  auto place = trampolines_.upper_bound(address);
  if (place == trampolines_.begin()) {
    return nullptr;
  }
  --place;
  return address - place->first < place->second.size ? &place->second.name : nullptr;
}

}  // namespace dprof::collector
