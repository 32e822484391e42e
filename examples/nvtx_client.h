// NVTX's push and pop, for machines without its headers. It loads whichever tool
// NVTX_INJECTION64_PATH names, by NVTX's own protocol, and does nothing if there is none.
#pragma once

#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <cstdlib>

namespace example {

class NvtxTool {
 public:
  using Function = void (*)();
  static constexpr int kRangePushA = 9;
  static constexpr int kRangePop = 11;

  /// The tool's function for a call of the core module, or null.
  static Function function(int call) {
    static const bool loaded = load();
    return loaded ? functions[kCoreModule][call] : nullptr;
  }

 private:
  static constexpr int kCoreModule = 1;
  static constexpr int kCore2Module = 5;
  static constexpr unsigned kCalls = 16;
  static constexpr unsigned kCallbacksTable = 1;

  static bool load() {
    const char* path = std::getenv("NVTX_INJECTION64_PATH");
    void* library = path == nullptr ? nullptr : dlopen(path, RTLD_LAZY);
    void* entry = library == nullptr ? nullptr : dlsym(library, "InitializeInjectionNvtx2");
    using Initialize = int (*)(const void* (*)(unsigned));
    return entry != nullptr && reinterpret_cast<Initialize>(entry)(export_table) != 0;
  }

  static const void* export_table(unsigned id) {
    static const struct Callbacks {
      std::size_t size = sizeof(Callbacks);
      int (*get)(int, Function***, unsigned*) = module_table;
    } callbacks;
    return id == kCallbacksTable ? &callbacks : nullptr;
  }

  static int module_table(int module, Function*** table, unsigned* size) {
    if (module != kCoreModule && module != kCore2Module) {
      return 0;
    }
    for (unsigned call = 1; call < kCalls; ++call) {
      slots[module][call] = &functions[module][call];
    }
    *table = slots[module].data();
    *size = kCalls;
    return 1;
  }

  static inline std::array<std::array<Function, kCalls>, kCore2Module + 1> functions{};
  static inline std::array<std::array<Function*, kCalls + 1>, kCore2Module + 1> slots{};
};

inline void nvtxRangePushA(const char* name) {
  if (const auto push = NvtxTool::function(NvtxTool::kRangePushA)) {
    reinterpret_cast<int (*)(const char*)>(push)(name);
  }
}

inline void nvtxRangePop() {
  if (const auto pop = NvtxTool::function(NvtxTool::kRangePop)) {
    reinterpret_cast<int (*)()>(pop)();
  }
}

}  // namespace example
