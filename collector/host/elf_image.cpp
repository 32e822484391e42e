#include "collector/host/elf_image.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "transport/descriptor.h"

namespace dprof::collector {
namespace {

#if defined(__aarch64__)
constexpr int kDwarfFramePointer = 29;
constexpr int kDwarfStackPointer = 31;
#else
constexpr int kDwarfFramePointer = 6;
constexpr int kDwarfStackPointer = 7;
#endif

void start_libelf() {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
}

/// Where a register is saved, if that is at a plain offset from the CFA.
std::optional<std::int64_t> saved_at(Dwarf_Frame* frame, int number) {
  std::array<Dwarf_Op, 3> storage{};
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_register(frame, number, storage.data(), &operations, &count) == 0 && count == 2 &&
      operations[0].atom == DW_OP_call_frame_cfa && operations[1].atom == DW_OP_plus_uconst) {
    return static_cast<std::int64_t>(operations[1].number);
  }
  return std::nullopt;
}

}  // namespace

ElfImage::ElfImage(const std::string& path) {
  start_libelf();
  const transport::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  elf_ = elf_begin(file.get(), ELF_C_READ_MMAP, nullptr);
  if (elf_ != nullptr) {
    elf_cntl(elf_, ELF_C_FDDONE);
    call_frames_ = dwarf_getcfi_elf(elf_);
  }
}

ElfImage::ElfImage() {
  start_libelf();
  if (const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(getauxval(AT_SYSINFO_EHDR))) {
    const auto* bytes = reinterpret_cast<const char*>(header);
    vdso_.assign(bytes, bytes + header->e_shoff + header->e_shnum * header->e_shentsize);
    elf_ = elf_memory(vdso_.data(), vdso_.size());
    call_frames_ = dwarf_getcfi_elf(elf_);
  }
}

ElfImage::~ElfImage() {
  if (call_frames_ != nullptr) {
    dwarf_cfi_end(call_frames_);
  }
  elf_end(elf_);
}

std::uint64_t ElfImage::address_of(std::uint64_t offset) const {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_, i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
      return offset - segment.p_offset + segment.p_vaddr;
    }
  }
  return offset;
}

// Samples pile up meanwhile, so no name is touched yet: a framework's take a hundred megabytes.
void ElfImage::load_symbols() {
  Elf_Data* table = nullptr;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) != nullptr &&
        (header.sh_type == SHT_SYMTAB || (header.sh_type == SHT_DYNSYM && table == nullptr))) {
      table = elf_getdata(section, nullptr);
      names_ = header.sh_link;
    }
  }
  std::vector<Symbol>& symbols = symbols_.emplace();
  GElf_Sym symbol;
  for (int i = 0; gelf_getsym(table, i, &symbol) != nullptr; ++i) {
    if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0) {
      symbols.push_back(
          {symbol.st_value, static_cast<std::uint32_t>(symbol.st_size), symbol.st_name});
    }
  }
  std::sort(symbols.begin(), symbols.end(),
            [](const Symbol& a, const Symbol& b) { return a.address < b.address; });
}

const char* ElfImage::function_at(std::uint64_t offset) {
  if (!symbols_) {
    load_symbols();
  }
  const std::uint64_t address = address_of(offset);
  const char* best = nullptr;
  auto alias = std::ranges::upper_bound(*symbols_, address, {}, &Symbol::address);
  while (alias != symbols_->begin() && address - alias[-1].address < alias[-1].size) {
    // Of a function's aliases, the one with the fewest leading underscores is the public one.
    const char* name = elf_strptr(elf_, names_, (--alias)->name);
    if (best == nullptr || (name != nullptr && std::strspn(name, "_") < std::strspn(best, "_"))) {
      best = name;
    }
  }
  return best;
}

std::optional<FrameLayout> ElfImage::layout_at(std::uint64_t offset) const {
  Dwarf_Frame* frame = nullptr;
  if (dwarf_cfi_addrframe(call_frames_, address_of(offset), &frame) != 0) {
    return std::nullopt;
  }
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> owner(frame, std::free);
  Dwarf_Op* cfa = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_cfa(frame, &cfa, &count) != 0 || count != 1 || cfa->atom != DW_OP_bregx ||
      (cfa->number != kDwarfFramePointer && cfa->number != kDwarfStackPointer)) {
    return std::nullopt;
  }
  return FrameLayout{
      .from_frame_pointer = cfa->number == kDwarfFramePointer,
      .cfa_offset = static_cast<std::int64_t>(cfa->number2),
      .return_address_at = saved_at(frame, dwarf_frame_info(frame, nullptr, nullptr, nullptr)),
      .frame_pointer_at = saved_at(frame, kDwarfFramePointer)};
}

}  // namespace dprof::collector
