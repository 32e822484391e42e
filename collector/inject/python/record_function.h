// The callbacks that PyTorch's own profiler uses, declared without any header of PyTorch.
#pragma once

#include <dlfcn.h>

#include <array>

namespace dprof::inject::torch {

/// The start callback returns a std::unique_ptr, which goes through a hidden pointer.
struct NoContext {
  NoContext() = default;
  NoContext(const NoContext&) = delete;
  NoContext& operator=(const NoContext&) = delete;
  ~NoContext() {}  // NOLINT(modernize-use-equals-default): a trivial type is returned in registers.
  void* pointer = nullptr;
};

/// An `at::RecordFunctionCallback`.
struct Callback {
  NoContext (*start)(const void* call);
  void (*end)(const void* call, void* context);
  double probability = 1;
  std::array<bool, 10> scopes{true, true};  ///< Operators, and autograd's nodes.
  bool needs_inputs = true;
  std::array<bool, 29> other_needs{};
};

/// The place in `scopes` of `record_function` and of the backends' own ranges.
constexpr std::size_t kUserScope = 7;

constexpr const char* kAddCallback = "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE";
constexpr const char* kNameOfCall = "_ZNK2at14RecordFunction4nameEv";

template <class Function>
bool find_in_pytorch(void* library, Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace dprof::inject::torch
