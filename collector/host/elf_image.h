// One program or library: where it is loaded, and its functions' names.
// Only the file itself is read. No debuginfod server is asked.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

struct Dwarf;
struct Elf;

namespace dprof::collector {

/// Positions are offsets into the file. A file that cannot be read gives an image that is empty.
class ElfImage {
 public:
  explicit ElfImage(const std::string& path);
  /// The kernel's vDSO, which is the same in this process as in any other.
  ElfImage();
  ElfImage(const ElfImage&) = delete;
  ElfImage& operator=(const ElfImage&) = delete;
  ~ElfImage();

  bool readable() const { return elf_ != nullptr; }
  Elf* elf() const { return elf_; }
  /// The mangled name, or null.
  const char* function_at(std::uint64_t offset);
  /// The file and line of the code at `offset`, or of the call that the system's code there was
  /// inlined at. Null without debugging information.
  std::optional<std::pair<std::string, int>> line_at(std::uint64_t offset);
  /// The address that the file gives to the byte at `offset`.
  std::uint64_t address_of(std::uint64_t offset) const;
  /// The addresses that its segments span, the first rounded down to its alignment.
  std::pair<std::uint64_t, std::uint64_t> extent() const;

 private:
  struct Symbol {
    std::uint64_t address;
    std::uint32_t size;
    std::uint32_t name;  ///< An offset into the section `names_`.
  };

  void load_symbols();

  std::vector<char> vdso_;
  Elf* elf_ = nullptr;
  std::optional<Dwarf*> dwarf_;  ///< Opened at first need; null if the file has none.
  std::size_t names_ = 0;
  std::optional<std::vector<Symbol>> symbols_;  ///< By address; loaded at first need.
};

}  // namespace dprof::collector
