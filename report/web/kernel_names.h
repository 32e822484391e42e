// How the page tells apart kernels that share a short name.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "trace/types.h"

namespace dprof::report {

/// Stands for a full name, which can take several KiB, in addresses and requests.
std::string kernel_id_text(StringId full_name);

/// For each of these different full names, a few of its words that set it apart from the others
/// with its short name: "GeluCUDAKernelImpl BFloat16". "" if there are no others.
std::vector<std::string> kernel_variants(std::span<const std::string> full_names);

}  // namespace dprof::report
