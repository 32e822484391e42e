// One program or library: its functions' names, and how to step out of each function's frame.
// Only the file itself is read. No debuginfod server is asked.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

struct Elf;
struct Dwarf_CFI_s;

namespace dprof::collector {

/// Where a frame keeps its caller's registers, relative to the caller's stack pointer (the CFA).
struct FrameLayout {
  bool from_frame_pointer = false;  ///< Otherwise the CFA is measured from the stack pointer.
  std::int64_t cfa_offset = 0;
  std::optional<std::int64_t> return_address_at;  ///< Null in a leaf that left it in a register.
  std::optional<std::int64_t> frame_pointer_at;   ///< Null if it is unchanged.
};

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
  /// The mangled name, or null.
  const char* function_at(std::uint64_t offset);
  std::optional<FrameLayout> layout_at(std::uint64_t offset) const;

 private:
  struct Symbol {
    std::uint64_t address;
    std::uint32_t size;
    std::uint32_t name;  ///< An offset into the section `names_`.
  };

  std::uint64_t address_of(std::uint64_t offset) const;
  void load_symbols();

  std::vector<char> vdso_;
  Elf* elf_ = nullptr;
  Dwarf_CFI_s* call_frames_ = nullptr;
  std::size_t names_ = 0;
  std::optional<std::vector<Symbol>> symbols_;  ///< By address; loaded at first need.
};

}  // namespace dprof::collector
