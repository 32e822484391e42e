#include "collector/host/unwinder.h"

#include <elfutils/libdwfl.h>

#include <cstring>
#include <new>
#include <optional>
#include <utility>

namespace dprof::collector {
namespace {

constexpr std::size_t kMostFrames = 256;
/// libdwfl wants a thread's id, and does nothing with it.
constexpr pid_t kAnyThread = 1;

#if defined(__aarch64__)
constexpr std::uint64_t kAddressBits = (std::uint64_t{1} << 48) - 1;  // Above is a signature.
#else
constexpr std::uint64_t kAddressBits = ~std::uint64_t{0};
#endif

int give_image(Dwfl_Module* /*module*/, void** image, const char* /*name*/, Dwarf_Addr /*base*/,
               char** /*path*/, Elf** elf) {
  // This adds a reference, which libdwfl drops.
  *elf = elf_begin(-1, ELF_C_READ_MMAP, static_cast<ElfImage*>(*image)->elf());
  return -1;
}

int give_no_debug_file(Dwfl_Module* /*module*/, void** /*image*/, const char* /*name*/,
                       Dwarf_Addr /*base*/, const char* /*path*/, const char* /*link*/,
                       GElf_Word /*checksum*/, char** /*debug_path*/) {
  return -1;
}

constexpr Dwfl_Callbacks kFileCallbacks{.find_elf = give_image,
                                        .find_debuginfo = give_no_debug_file};

}  // namespace

/// One stack's unwinding. libdwfl is stopped at a frame that it cannot leave, and started again
/// from the caller.
struct Unwinder::Walk {
  const StackCopy& stack;
  const Classify& classify;
  std::optional<StackCopy::Registers> start = stack.registers;  ///< Where libdwfl is to begin.
  bool at_start = true;
  std::vector<std::uint64_t> addresses{};

  std::optional<std::uint64_t> word_at(std::uint64_t address) const {
    const std::uint64_t offset = address - stack.registers[StackCopy::kStackPointer];
    std::uint64_t word = 0;
    if (offset > stack.bytes.size() || stack.bytes.size() - offset < sizeof word) {
      return std::nullopt;
    }
    std::memcpy(&word, stack.bytes.data() + offset, sizeof word);
    return word;
  }

  static StackCopy::Registers registers_of(Dwfl_Frame* frame) {
    StackCopy::Registers registers{};
    for (unsigned number = 0; number < StackCopy::kInstruction; ++number) {
      dwfl_frame_reg(frame, number, &registers[number]);
    }
    return registers;
  }

  /// Python's trampolines have no call-frame information. Their frame is 2 words: the return
  /// address, and below it the caller's frame pointer in the builds that set one.
  void leave_trampoline(StackCopy::Registers registers) {
    const std::uint64_t frame = registers[StackCopy::kStackPointer];
    if (registers[StackCopy::kFramePointer] == frame) {
      registers[StackCopy::kFramePointer] = word_at(frame).value_or(0);
    }
    registers[StackCopy::kStackPointer] = frame + 2 * sizeof frame;
    restart_in_caller(registers, word_at(frame + sizeof frame).value_or(0));
  }

  void restart_in_caller(const StackCopy::Registers& registers, std::uint64_t return_address) {
    start = registers;
    (*start)[StackCopy::kInstruction] = (return_address & kAddressBits) - 1;
  }

  /// An epilogue that has popped the frame pointer leaves its saved copy below the stack pointer,
  /// where the call-frame information still looks for it. The register then holds the caller's.
  bool recover_frame_pointer(Dwfl_Frame* caller, std::uint64_t return_address) {
    if (Dwarf_Word known = 0; dwfl_frame_reg(caller, StackCopy::kFramePointer, &known) == 0) {
      return false;
    }
    StackCopy::Registers registers = registers_of(caller);
    registers[StackCopy::kFramePointer] = stack.registers[StackCopy::kFramePointer];
    restart_in_caller(registers, return_address);
    return true;
  }

  /// Returns whether libdwfl is to go on.
  bool visit(Dwfl_Frame* frame) {
    Dwarf_Addr pc = 0;
    dwfl_frame_pc(frame, &pc, nullptr);
    const bool is_first = std::exchange(at_start, false);
    if (!is_first && addresses.size() == 1 && recover_frame_pointer(frame, pc)) {
      return false;
    }
    if (!is_first && pc > kAddressBits) {
      restart_in_caller(registers_of(frame), pc);
      return false;
    }
    // One byte back from a return address is within the call, even if that is its function's last
    // instruction.
    std::uint64_t address = is_first ? pc : pc - 1;
    const CodeKind kind = classify(address);
    if (kind == CodeKind::kNone && !addresses.empty()) {
      return false;
    }
    // A signal's frame, and the one that it interrupted, made no call. Asking unwinds the frame.
    if (bool made_no_call = false;
        kind == CodeKind::kNative && dwfl_frame_pc(frame, &pc, &made_no_call) && made_no_call) {
      address = pc;
    }
    addresses.push_back(address);
    if (addresses.size() == kMostFrames) {
      return false;
    }
    if (kind == CodeKind::kPythonTrampoline) {
      leave_trampoline(registers_of(frame));
    }
    return kind != CodeKind::kPythonTrampoline;
  }
};

Unwinder::Unwinder() : architecture_("/proc/self/exe"), session_(dwfl_begin(&kFileCallbacks)) {
  static constexpr Dwfl_Thread_Callbacks kThreadCallbacks{
      .next_thread = [](Dwfl*, void*, void**) { return pid_t{0}; },
      .get_thread =
          [](Dwfl*, pid_t, void* self, void** walk) {
            *walk = static_cast<Unwinder*>(self)->walk_;
            return true;
          },
      .memory_read =
          [](Dwfl*, Dwarf_Addr address, Dwarf_Word* result, void* self) {
            const auto word = static_cast<Unwinder*>(self)->walk_->word_at(address);
            *result = word.value_or(0);
            return word.has_value();
          },
      .set_initial_registers =
          [](Dwfl_Thread* thread, void* argument) {
            Walk& walk = *static_cast<Walk*>(argument);
            const StackCopy::Registers registers = *std::exchange(walk.start, std::nullopt);
            walk.at_start = true;
            dwfl_thread_state_register_pc(thread, registers[StackCopy::kInstruction]);
            return dwfl_thread_state_registers(thread, 0, registers.size(), registers.data());
          }};
  if (session_ == nullptr) {
    throw std::bad_alloc();
  }
  dwfl_attach_state(session_, architecture_.elf(), kAnyThread, &kThreadCallbacks, this);
}

Unwinder::~Unwinder() {
  dwfl_end(session_);
}

void Unwinder::add_image(ElfImage& image, std::uint64_t bias) {
  const auto [low, high] = image.extent();
  if (low >= high) {
    return;
  }
  dwfl_report_begin_add(session_);
  void** user_data = nullptr;
  if (Dwfl_Module* module = dwfl_report_module(session_, "", low + bias, high + bias)) {
    dwfl_module_info(module, &user_data, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
    *user_data = &image;
  }
  dwfl_report_end(session_, nullptr, nullptr);
}

std::vector<std::uint64_t> Unwinder::unwind(const StackCopy& stack, const Classify& classify) {
  Walk walk{stack, classify};
  walk_ = &walk;
  const auto visit = [](Dwfl_Frame* frame, void* argument) -> int {
    return static_cast<Walk*>(argument)->visit(frame) ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  while (dwfl_getthread_frames(session_, kAnyThread, visit, &walk) == DWARF_CB_ABORT &&
         walk.start) {
  }
  walk_ = nullptr;
  return std::move(walk.addresses);
}

}  // namespace dprof::collector
