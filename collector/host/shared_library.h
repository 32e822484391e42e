// A vendor's library, opened at run time so that dprof needs neither it nor its headers.
#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <mutex>

namespace dprof::collector {

/// Describes one C function that returns 0 for success.
template <class... Parameters>
struct VendorFunction {
  const char* name;
};

/// Never closed: such libraries start threads of their own.
class SharedLibrary {
 public:
  static constexpr int kNoSuchFunction = -1000;

  /// Opens the first that exists.
  SharedLibrary(std::initializer_list<const char*> names) {
    for (const char* name : names) {
      handle_ = handle_ != nullptr ? handle_ : dlopen(name, RTLD_NOW | RTLD_LOCAL);
    }
  }

  explicit operator bool() const { return handle_ != nullptr; }

  template <class... Parameters, class... Arguments>
  int call(VendorFunction<Parameters...> function, Arguments... arguments) const {
    const std::lock_guard lock(one_call_at_a_time);
    void* address = dlsym(handle_, function.name);
    return address == nullptr ? kNoSuchFunction
                              : reinterpret_cast<int (*)(Parameters...)>(address)(arguments...);
  }

 private:
  /// NVML is documented as thread-safe, but crashes when threads start its parts together.
  static inline std::mutex one_call_at_a_time;

  void* handle_ = nullptr;
};

}  // namespace dprof::collector
