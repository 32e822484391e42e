// The one table of kernels that communicate: NCCL's, and those of libraries that go round it.
#pragma once

#include <string_view>

#include "trace/events.h"

namespace dprof {

/// The name may be mangled.
bool is_communication_kernel(std::string_view name);

/// What a communication kernel does, as far as its demangled name says.
Function function_of_kernel(std::string_view name);

}  // namespace dprof
