// Functions of the CUDA driver, if the application has loaded it. dprof never loads it itself.
#pragma once

#include <dlfcn.h>

namespace dprof::inject {

template <class Signature>
Signature* driver_function(const char* name) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return driver != nullptr ? reinterpret_cast<Signature*>(dlsym(driver, name)) : nullptr;
}

}  // namespace dprof::inject
