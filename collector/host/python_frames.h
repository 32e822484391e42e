// Names the trampolines through which Python 3.12 and later call each Python function, from the
// map that the interpreter writes for `perf`.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <fstream>
#include <map>
#include <string>

namespace dprof::collector {

class PythonFrames {
 public:
  explicit PythonFrames(pid_t pid);

  /// Reads what the interpreter has added. The file stays open, so it may then be removed.
  void refresh();
  /// "Model.forward (train.py)", or null.
  const std::string* name_at(std::uint64_t address) const;

 private:
  struct Trampoline {
    std::uint64_t size;
    std::string name;
  };

  void add(std::string_view line);

  std::string path_;
  std::ifstream file_;
  std::string unfinished_line_;
  std::map<std::uint64_t, Trampoline> trampolines_;
};

}  // namespace dprof::collector
