// Reads the stack of one of CPython's threads from outside the process, while the thread runs.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "collector/host/python_layout.h"
#include "collector/host/remote_memory.h"
#include "collector/ring/layout.h"

namespace dprof::collector {

class PythonStackReader {
 public:
  /// Throws Unavailable for a Python that it does not know.
  PythonStackReader(pid_t pid, std::uint32_t version);

  /// The text of a PythonSample, or null if the thread has ended.
  std::optional<std::string> read(const ring::PythonThread& thread);

 private:
  /// What tells a code object from an earlier one at its address.
  struct CodeFields {
    std::uint64_t file = 0;
    std::uint64_t name = 0;
    std::uint64_t line_table = 0;
    std::int32_t first_line = 0;
    bool operator==(const CodeFields&) const = default;
  };

  struct Code {
    CodeFields fields;
    std::string file;
    std::string name;
    std::string line_table;
    std::unordered_map<std::int64_t, std::string> frames;  ///< By instruction; "" is left out.
  };

  // Each fails if it meets memory that the thread has changed meanwhile.
  bool walk(std::uint64_t thread_state);
  std::optional<std::string> describe(std::uint64_t code_type);
  Code* find_code(std::uint64_t address, const CodeFields& fields);
  std::optional<std::string> read_text(std::uint64_t address);
  std::optional<std::string> read_bytes(std::uint64_t address);

  const PythonLayout& layout_;
  RemoteMemory memory_;
  std::unordered_map<std::uint64_t, Code> codes_;
  // Of the frames that `walk` found, innermost first.
  std::vector<std::uint64_t> code_addresses_;
  std::vector<std::int64_t> instructions_;
};

}  // namespace dprof::collector
