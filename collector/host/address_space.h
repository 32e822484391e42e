// The code of another process: unwinds copies of its stacks, and names their frames.
//
// Only /proc and the mapped files are read.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "collector/host/elf_image.h"
#include "collector/host/python_frames.h"
#include "collector/host/unwinder.h"
#include "trace/types.h"

namespace dprof::collector {

class AddressSpace {
 public:
  explicit AddressSpace(pid_t pid);

  /// Rereads the mappings. Those of a process that has ended are kept.
  void refresh();
  /// Addresses within the running instruction and within each call that led to it.
  std::vector<std::uint64_t> unwind(const StackCopy& stack);
  /// Such addresses as the text of a StackSample.
  std::string describe(std::span<const std::uint64_t> addresses);
  /// The text of StackSample::place.
  std::string place(std::span<const std::uint64_t> addresses);
  /// Whether the code is dprof's or CUPTI's.
  bool is_profiler(std::uint64_t address);

 private:
  struct Mapping {
    std::uint64_t end = 0;
    std::uint64_t offset = 0;
    std::string path;  ///< "" for generated code.
    friend bool operator==(const Mapping&, const Mapping&) = default;
  };
  struct Location {
    std::string name;
    ElfImage* image = nullptr;
    std::uint64_t bias = 0;  ///< How much higher than in its image the address is.
    bool is_python = false;
    bool is_dprof = false;
    std::string place;  ///< Its frame with a line, if it is in the user's code.
  };

  const Location& locate(std::uint64_t address);
  std::optional<Location> look_up(std::uint64_t address);
  ElfImage& image(const std::string& path);

  pid_t pid_;
  LocalTime refreshed_at_;
  std::map<std::uint64_t, Mapping> mappings_;  ///< The executable ones, by start.
  std::map<std::string, std::unique_ptr<ElfImage>> images_;
  std::unordered_map<std::uint64_t, Location> locations_;
  std::unique_ptr<Unwinder> unwinder_;                                   ///< Made at first need.
  std::set<std::pair<const ElfImage*, std::uint64_t>> unwinder_images_;  ///< With their bias.
  bool code_moved_ = false;  ///< Since the unwinder was made.
  PythonFrames python_;
  Location unknown_{.name = "[unknown]"};
};

}  // namespace dprof::collector
