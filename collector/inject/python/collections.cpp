// The callback that times Python's garbage collections.
//
// It is not written in Python because a signal that arrives during a collection is handled in the
// next Python code to run, and an exception raised in a callback, KeyboardInterrupt too, is
// dropped.

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "collector/inject/api.h"

namespace {

// Most collections of the youngest generation are shorter than this, and make no rank late.
constexpr std::int64_t kShortestPauseNs = 100'000;
constexpr std::array kCollectionNames{"gc generation 0", "gc generation 1", "gc generation 2"};

// From Python's stable ABI.
int (*compare_text)(void* text, const char* other) = nullptr;
void* (*dictionary_item)(void* dictionary, const char* key) = nullptr;
long (*integer_value)(void* number) = nullptr;

constinit thread_local std::int64_t started_ns = 0;

template <class Function>
bool find_in_python(Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr;
}

}  // namespace

/// Whether the interpreter has what `dprof_on_collection` needs.
DPROF_EXPORT int dprof_can_time_collections() noexcept {
  return find_in_python(compare_text, "PyUnicode_CompareWithASCIIString") &&
         find_in_python(dictionary_item, "PyDict_GetItemString") &&
         find_in_python(integer_value, "PyLong_AsLong");
}

/// An entry of `gc.callbacks`.
DPROF_EXPORT void dprof_on_collection(void* phase, void* details) noexcept {
  namespace ring = dprof::ring;
  const std::int64_t now = ring::now_ns();
  if (compare_text(phase, "start") == 0) {
    started_ns = now;
  } else if (started_ns != 0 && now - started_ns >= kShortestPauseNs &&
             dprof_level(ring::kPythonSource) != ring::Level::kOff) {
    void* generation = dictionary_item(details, "generation");
    const long index = std::clamp(generation != nullptr ? integer_value(generation) : 0, 0L, 2L);
    dprof_range(ring::RangeClass::kGarbageCollection, kCollectionNames[index], "python", started_ns,
                now);
  }
}
