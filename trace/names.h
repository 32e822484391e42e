// The one place that knows what names mean: what a CUDA call does, and how the model's
// enumerators are spelled for users. Kernels that communicate are in `communication_kernels.h`.
#pragma once

#include <string>
#include <string_view>

#include "trace/events.h"
#include "trace/facts.h"

namespace dprof {

/// How the names of the ranges begin in which PyTorch's Gloo backend communicates.
constexpr std::string_view kGlooPrefix = "gloo:";

/// For runtime, driver and HIP calls, with or without a suffix such as `_v2` or `_ptsz`.
CudaCallKind cuda_call_kind(std::string_view name);

/// Reads any common spelling: "AllReduce", "all_reduce", "_allgather_base", "MPI_Iallreduce",
/// "ncclDevKernel_Broadcast_RING_LL".
Function function_named(std::string_view name);

/// The name itself if it is not a mangled C++ name.
std::string demangle(std::string_view name);

/// A kernel's function name without return type, namespaces, template and call arguments.
std::string short_kernel_name(std::string_view demangled);

std::string_view to_string(Function function);  ///< "AllReduce"
std::string_view to_string(Library library);    ///< "nccl"
std::string_view to_string(MemoryOpKind kind);  ///< "Host-to-Device"
std::string_view to_string(MemoryKind kind);    ///< "pageable"
std::string_view to_string(RangeKind kind);     ///< "nvtx"
std::string_view to_string(ThreadActivity activity);
std::string_view to_string(PortKind kind);  ///< "infiniband"

constexpr bool is_point_to_point(Function function) {
  return function == Function::kSend || function == Function::kRecv ||
         function == Function::kSendRecv;
}

}  // namespace dprof
