#include "collector/host/python_stack.h"

#include <fmt/format.h>
#include <kj/encoding.h>

#include <algorithm>

#include "collector/host/python_lines.h"
#include "collector/host/unavailable.h"
#include "trace/frames.h"

namespace dprof::collector {
namespace {

constexpr int kReadAttempts = 3;
/// The outer frames of a deeper stack are left out.
constexpr std::size_t kMostPythonFrames = 512;
constexpr std::size_t kMostKnownCodes = 1 << 14;
constexpr std::uint64_t kLongestText = 4096;
constexpr std::uint64_t kLongestLineTable = 4 << 20;

const PythonLayout& layout_of_python(std::uint32_t version) {
  const auto* found = std::ranges::find(kPythonLayouts, version, &PythonLayout::version);
  if (found == kPythonLayouts.end()) {
    throw Unavailable(fmt::format(
        "dprof reads the stacks of the usual builds of CPython 3.10 to 3.14, and this is {}",
        version == 0 ? "another build" : fmt::format("{}.{}", version / 100, version % 100)));
  }
  return *found;
}

template <class Value>
Value field_at(std::string_view object, int offset) {
  Value value;
  std::memcpy(&value, &object[offset], sizeof(Value));
  return value;
}

/// Python stores each code point in 1, 2 or 4 bytes.
std::string utf8_of(std::string_view characters, unsigned width) {
  std::u32string points(characters.size() / width, 0);
  for (std::size_t index = 0; index < points.size(); ++index) {
    std::memcpy(&points[index], &characters[index * width], width);
  }
  return kj::decodeUtf32(kj::arrayPtr(points.data(), points.size())).cStr();
}

}  // namespace

PythonStackReader::PythonStackReader(pid_t pid, std::uint32_t version)
    : layout_(layout_of_python(version)), memory_(pid) {}

std::optional<std::string> PythonStackReader::read(const ring::PythonThread& thread) {
  for (int attempt = 0; attempt < kReadAttempts; ++attempt) {
    memory_.forget();
    if (memory_.value(thread.state + layout_.thread.handle) != thread.handle) {
      return std::nullopt;
    }
    if (auto stack = walk(thread.state) ? describe(thread.code_type) : std::nullopt) {
      return stack;
    }
  }
  return "";
}

bool PythonStackReader::walk(std::uint64_t thread_state) {
  constexpr int kAbsent = PythonLayout::kAbsent;
  code_addresses_.clear();
  instructions_.clear();
  std::optional<std::uint64_t> frame = memory_.value(thread_state + layout_.thread.frame);
  if (frame && layout_.thread.frame_in_c_frame != kAbsent) {
    frame = memory_.value(*frame + layout_.thread.frame_in_c_frame);
  }
  for (std::size_t depth = 0; frame && *frame != 0 && depth < kMostPythonFrames;
       ++depth, frame = memory_.value(*frame + layout_.frame.previous)) {
    if (layout_.frame.owner != kAbsent &&
        memory_.value<std::uint8_t>(*frame + layout_.frame.owner) >=
            PythonLayout::kInterpreterOwns) {
      continue;
    }
    // From 3.14 on, the low bits of a reference say how it is counted.
    const std::uint64_t code = memory_.value(*frame + layout_.frame.code).value_or(0) & ~3ULL;
    const std::uint64_t instruction = *frame + layout_.frame.instruction;
    code_addresses_.push_back(code);
    instructions_.push_back(layout_.code.instructions == kAbsent
                                ? memory_.value<std::int32_t>(instruction).value_or(0)
                                : static_cast<std::int64_t>(memory_.value(instruction).value_or(0) -
                                                            code - layout_.code.instructions) /
                                      2);
  }
  return frame.has_value();
}

std::optional<std::string> PythonStackReader::describe(std::uint64_t code_type) {
  const auto headers = memory_.gather(code_addresses_, PythonLayout::kCodeHeader);
  if (!headers) {
    return std::nullopt;
  }
  std::string stack;
  for (std::size_t index = 0; index < code_addresses_.size(); ++index) {
    const auto header = std::string_view(*headers).substr(index * PythonLayout::kCodeHeader);
    const std::int64_t instruction = instructions_[index];
    // A frame that has yet to run stands before its first instruction.
    if (field_at<std::uint64_t>(header, PythonLayout::kObjectType) != code_type ||
        instruction < -1) {
      return std::nullopt;
    }
    Code* code = find_code(code_addresses_[index],
                           {field_at<std::uint64_t>(header, layout_.code.file),
                            field_at<std::uint64_t>(header, layout_.code.name),
                            field_at<std::uint64_t>(header, layout_.code.line_table),
                            field_at<std::int32_t>(header, layout_.code.first_line)});
    if (code == nullptr) {
      return std::nullopt;
    }
    auto known = code->frames.find(instruction);
    if (known == code->frames.end()) {
      const Frame frame{
          code->name, shortened_path(code->file),
          python_line(layout_.version, code->line_table, code->fields.first_line, instruction)};
      if (!frame.line) {
        return std::nullopt;
      }
      known = code->frames.emplace(instruction, frame.is_plumbing() ? "" : frame.text()).first;
    }
    stack += stack.empty() || known->second.empty() ? "" : "\n";
    stack += known->second;
  }
  return stack;
}

PythonStackReader::Code* PythonStackReader::find_code(std::uint64_t address,
                                                      const CodeFields& fields) {
  if (const auto known = codes_.find(address);
      known != codes_.end() && known->second.fields == fields) {
    return &known->second;
  }
  const auto file = read_text(fields.file);
  const auto name = read_text(fields.name);
  const auto line_table = read_bytes(fields.line_table);
  if (!file || !name || !line_table) {
    return nullptr;
  }
  if (codes_.size() >= kMostKnownCodes) {
    codes_.clear();
  }
  return &(codes_[address] = {fields, *file, *name, *line_table, {}});
}

std::optional<std::string> PythonStackReader::read_text(std::uint64_t address) {
  // After two bits that say whether it is interned: the bytes of a character, "compact", "ASCII".
  const unsigned state =
      memory_.value<std::uint8_t>(address + PythonLayout::kTextState).value_or(0);
  const unsigned width = state >> 2 & 7;
  const bool is_ascii = (state & 64) != 0;
  const std::uint64_t length = memory_.value(address + PythonLayout::kObjectLength).value_or(0);
  if ((state & 32) == 0 || (width != 1 && width != 2 && width != 4) || length > kLongestText) {
    return std::nullopt;
  }
  const auto characters = memory_.read(
      address + (is_ascii ? layout_.ascii_header : layout_.text_header), length * width);
  return characters && !is_ascii ? std::optional(utf8_of(*characters, width)) : characters;
}

std::optional<std::string> PythonStackReader::read_bytes(std::uint64_t address) {
  const std::uint64_t length = memory_.value(address + PythonLayout::kObjectLength).value_or(0);
  return length <= kLongestLineTable ? memory_.read(address + PythonLayout::kBytesHeader, length)
                                     : std::nullopt;
}

}  // namespace dprof::collector
