#include "collector/host/elf_image.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "trace/frames.h"
#include "transport/descriptor.h"

namespace dprof::collector {
namespace {

void start_libelf() {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
}

/// Clang writes no index of addresses, so the units are asked in turn.
std::optional<Dwarf_Die> unit_holding(Dwarf* dwarf, Dwarf_Addr address) {
  Dwarf_Die unit;
  for (Dwarf_CU* each = nullptr;
       dwarf_get_units(dwarf, each, &each, nullptr, nullptr, &unit, nullptr) == 0;) {
    if (dwarf_haspc(&unit, address) == 1) {
      return unit;
    }
  }
  return std::nullopt;
}

Dwarf_Word number_in(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number);
  return number;
}

}  // namespace

ElfImage::ElfImage(const std::string& path) {
  start_libelf();
  const transport::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  elf_ = elf_begin(file.get(), ELF_C_READ_MMAP, nullptr);
  if (elf_ != nullptr) {
    elf_cntl(elf_, ELF_C_FDDONE);
  }
}

ElfImage::ElfImage() {
  start_libelf();
  if (const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(getauxval(AT_SYSINFO_EHDR))) {
    const auto* bytes = reinterpret_cast<const char*>(header);
    vdso_.assign(bytes, bytes + header->e_shoff + header->e_shnum * header->e_shentsize);
    elf_ = elf_memory(vdso_.data(), vdso_.size());
  }
}

ElfImage::~ElfImage() {
  dwarf_end(dwarf_.value_or(nullptr));
  elf_end(elf_);
}

std::optional<std::pair<std::string, int>> ElfImage::line_at(std::uint64_t offset) {
  if (!dwarf_) {
    dwarf_ = readable() ? dwarf_begin_elf(elf_, DWARF_C_READ, nullptr) : nullptr;
  }
  const std::uint64_t address = address_of(offset);
  std::optional<Dwarf_Die> unit =
      *dwarf_ != nullptr ? unit_holding(*dwarf_, address) : std::nullopt;
  Dwarf_Line* entry = unit ? dwarf_getsrc_die(&*unit, address) : nullptr;
  int line = 0;
  if (entry == nullptr || dwarf_lineno(entry, &line) != 0) {
    return std::nullopt;
  }
  const char* file = dwarf_linesrc(entry, nullptr, nullptr);
  const auto is_users = [&] { return file != nullptr && Frame{.file = file}.is_users(); };
  Dwarf_Die* innermost = nullptr;
  const int found = is_users() ? 0 : dwarf_getscopes(&*unit, address, &innermost);
  const std::unique_ptr<Dwarf_Die, decltype(&std::free)> free_innermost(innermost, std::free);
  Dwarf_Die* scopes = nullptr;
  const int count = found > 0 ? dwarf_getscopes_die(innermost, &scopes) : 0;
  const std::unique_ptr<Dwarf_Die, decltype(&std::free)> free_scopes(scopes, std::free);
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&*unit, &files, nullptr);
  for (int index = 0; index < count && !is_users(); ++index) {
    if (dwarf_tag(&scopes[index]) == DW_TAG_inlined_subroutine) {
      file = dwarf_filesrc(files, number_in(scopes[index], DW_AT_call_file), nullptr, nullptr);
      line = static_cast<int>(number_in(scopes[index], DW_AT_call_line));
    }
  }
  return is_users() && line > 0 ? std::optional(std::pair(std::string(file), line)) : std::nullopt;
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

std::pair<std::uint64_t, std::uint64_t> ElfImage::extent() const {
  std::pair<std::uint64_t, std::uint64_t> extent{UINT64_MAX, 0};
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_, i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_LOAD) {
      extent.first = std::min(extent.first, segment.p_vaddr & -segment.p_align);
      extent.second = std::max(extent.second, segment.p_vaddr + segment.p_memsz);
    }
  }
  return extent;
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

}  // namespace dprof::collector
