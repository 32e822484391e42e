// Tells the wrapper where a Python thread keeps its frames, so that it can sample them from
// outside.

#include <dlfcn.h>
#include <pthread.h>

#include "collector/inject/api.h"

/// For the calling thread, which holds the interpreter's lock. `index` is that in PythonThreads.
DPROF_EXPORT void dprof_follow_python_thread(std::uint32_t index, std::uint32_t version,
                                             std::uint64_t code_type) noexcept {
  static const auto thread_state =
      reinterpret_cast<void* (*)()>(dlsym(RTLD_DEFAULT, "PyThreadState_Get"));
  if (thread_state != nullptr) {
    const dprof::ring::PythonThread thread{
        .state = reinterpret_cast<std::uintptr_t>(thread_state()),
        .handle = pthread_self(),
        .code_type = code_type,
        .id = static_cast<std::uint32_t>(syscall(SYS_gettid)),
        .version = version};
    dprof_python_thread(index, &thread);
  }
}
