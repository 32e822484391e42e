// odd_frames KIND: spends half a second of CPU time in frames that a frame pointer cannot leave.

#include <csignal>
#include <cstdlib>
#include <ctime>
#include <string_view>

namespace {

volatile long sink = 0;
void* volatile frame = nullptr;

bool time_is_left() {
  return std::clock() < CLOCKS_PER_SEC / 2;
}

template <class Work>
[[gnu::always_inline]] inline void repeat(Work work) {
  while (time_is_left()) {
    for (int i = 0; i < 100'000; ++i) {
      work();
    }
  }
}

}  // namespace

// Built with no builtins, sibling calls or frame pointers.
extern "C" {

/// The kernel's frame below it has a CFA that is an expression.
[[gnu::noinline]] void in_handler(int /*signal*/) {
  repeat([] { sink = 1; });
}

/// So has a PLT stub, in which much of this time goes.
[[gnu::noinline]] void through_stub() {
  repeat([] { sink = std::labs(sink); });
}

/// The vDSO has no file.
[[gnu::noinline]] void through_vdso() {
  timespec now{};
  repeat([&] { clock_gettime(CLOCK_MONOTONIC, &now); });
}

/// Asking for a frame's address makes the compiler keep a frame pointer.
[[gnu::noinline]] void keep_frame_pointer() {
  frame = __builtin_frame_address(0);
}

/// In the callee's epilogue, the saved frame pointer lies below the part of the stack that is
/// copied.
[[gnu::noinline]] void through_epilogue() {
  frame = __builtin_frame_address(0);
  repeat(keep_frame_pointer);
}

[[gnu::noinline]] void outermost(std::string_view kind) {
  if (kind == "signal") {
    std::signal(SIGUSR1, in_handler);
    std::raise(SIGUSR1);
  } else if (kind == "stub") {
    through_stub();
  } else if (kind == "epilogue") {
    through_epilogue();
  } else {
    through_vdso();
  }
}

}  // extern "C"

int main(int /*argc*/, char** argv) {
  outermost(argv[1]);
}
