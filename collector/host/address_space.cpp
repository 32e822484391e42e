#include "collector/host/address_space.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "collector/host/system.h"
#include "trace/frames.h"
#include "trace/names.h"
#include "trace/units.h"
#include "transport/this_host.h"

namespace dprof::collector {
namespace {

constexpr std::size_t kLongestFrameName = 200;  // Templates run to many thousand characters.
// Reading the mappings takes the process's memory lock, so stray addresses must not cause many.
constexpr Nanos kShortestRefreshInterval = 50 * kMillisecond;

}  // namespace

AddressSpace::AddressSpace(pid_t pid) : pid_(pid), python_(pid) {
  refresh();
}

// "7f3a5c000000-7f3a5c021000 r-xp 00026000 08:01 1234    /usr/lib/libc.so.6"
void AddressSpace::refresh() {
  refreshed_at_ = transport::local_now();
  python_.refresh();
  const std::string text = read_kernel_file(fmt::format("/proc/{}/maps", pid_)).value_or("");
  std::map<std::uint64_t, Mapping> mappings;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() < 5 || words[1].find('x') == std::string_view::npos) {
      continue;
    }
    const std::vector<std::string_view> range = split(words[0], '-');
    mappings[parse_unsigned(range.front(), 16).value_or(0)] = {
        .end = parse_unsigned(range.back(), 16).value_or(0),
        .offset = parse_unsigned(words[2], 16).value_or(0),
        .path = words.size() > 5 ? std::string(words[5].data(), line.data() + line.size()) : ""};
  }
  if (mappings.empty()) {
    return;
  }
  const auto survives = [&](const auto& old) {
    const auto same = mappings.find(old.first);
    return same != mappings.end() && same->second == old.second;
  };
  if (!std::ranges::all_of(mappings_, survives)) {
    locations_.clear();
    code_moved_ = true;
  }
  mappings_ = std::move(mappings);
}

ElfImage& AddressSpace::image(const std::string& path) {
  std::unique_ptr<ElfImage>& image = images_[path];
  if (!image && path == "[vdso]") {
    image = std::make_unique<ElfImage>();
  } else if (!image) {
    // The process may be in a container, or may have ended.
    image = std::make_unique<ElfImage>(fmt::format("/proc/{}/root{}", pid_, path));
    if (!image->readable()) {
      image = std::make_unique<ElfImage>(path);
    }
  }
  return *image;
}

std::optional<AddressSpace::Location> AddressSpace::look_up(std::uint64_t address) {
  auto place = mappings_.upper_bound(address);
  if (place == mappings_.begin() || address >= (--place)->second.end) {
    return std::nullopt;
  }
  const auto& [start, mapping] = *place;
  if (!mapping.path.starts_with('/') && mapping.path != "[vdso]") {
    python_.refresh();
    if (const std::string* name = python_.name_at(address)) {
      return Location{.name = *name, .is_python = true};
    }
    return Location{.name = "[generated code]"};
  }
  ElfImage& file = image(mapping.path);
  const std::uint64_t offset = address - start + mapping.offset;
  const std::string library(file_name(mapping.path));
  const char* function = file.function_at(offset);
  const std::string name = function != nullptr        ? demangle(function)
                           : library.starts_with('[') ? library
                                                      : "[" + library + "]";
  Location location{.name = printable(name.substr(0, kLongestFrameName)),
                    .image = &file,
                    .bias = address - file.address_of(offset),
                    .is_dprof = library.starts_with("libdprof") || library.starts_with("libcupti")};
  const bool is_users = !location.is_dprof && !library.starts_with("python") &&
                        !mapping.path.starts_with("/lib") && Frame{.file = mapping.path}.is_users();
  if (const auto line = is_users ? file.line_at(offset) : std::nullopt) {
    location.place = Frame{location.name, line->first, line->second}.text();
  }
  return location;
}

const AddressSpace::Location& AddressSpace::locate(std::uint64_t address) {
  if (const auto known = locations_.find(address); known != locations_.end()) {
    return known->second;
  }
  std::optional<Location> location = look_up(address);
  if (!location && transport::local_now() - refreshed_at_ >= kShortestRefreshInterval) {
    refresh();
    location = look_up(address);
  }
  return location ? locations_.emplace(address, std::move(*location)).first->second : unknown_;
}

std::vector<std::uint64_t> AddressSpace::unwind(const StackCopy& stack) {
  if (std::exchange(code_moved_, false) || !unwinder_) {
    unwinder_ = std::make_unique<Unwinder>();
    unwinder_images_.clear();
  }
  return unwinder_->unwind(stack, [this](std::uint64_t address) {
    const Location& location = locate(address);
    if (location.image != nullptr &&
        unwinder_images_.emplace(location.image, location.bias).second) {
      unwinder_->add_image(*location.image, location.bias);
    }
    if (&location == &unknown_) {
      return CodeKind::kNone;
    }
    return location.is_python ? CodeKind::kPythonTrampoline : CodeKind::kNative;
  });
}

std::string AddressSpace::describe(std::span<const std::uint64_t> addresses) {
  std::string text;
  // Between Python frames, the interpreter's own frames are noise.
  const ElfImage* interpreter = nullptr;
  const ElfImage* callee = nullptr;
  for (const std::uint64_t address : addresses) {
    const Location& location = locate(address);
    if (location.is_python && interpreter == nullptr) {
      interpreter = callee;
    }
    callee = location.image;
    if (location.image == nullptr || location.image != interpreter) {
      text += text.empty() ? "" : "\n";
      text += location.name;
    }
  }
  return text;
}

std::string AddressSpace::place(std::span<const std::uint64_t> addresses) {
  for (const std::uint64_t address : addresses) {
    if (const Location& location = locate(address); !location.place.empty()) {
      return location.place;
    }
  }
  return "";
}

bool AddressSpace::is_profiler(std::uint64_t address) {
  return locate(address).is_dprof;
}

}  // namespace dprof::collector
