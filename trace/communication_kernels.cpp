#include "trace/communication_kernels.h"

#include <algorithm>
#include <array>
#include <string>

#include "trace/names.h"

namespace dprof {
namespace {

struct CustomKernel {
  std::string_view part;                   ///< Of its name, with its namespaces.
  Function function = Function::kUnknown;  ///< Unknown: the function's own name says, if anything.
  bool is_local = false;                   ///< It is named like its library's, but meets no peer.
};

/// The first row that fits decides. A kernel that is missing here is found by its behaviour, if it
/// is seen to wait: see analysis/reduce/waiting_kernels.h.
constexpr auto kCustomKernels = [] {
  using enum Function;
  return std::to_array<CustomKernel>({
      // DeepEP
      {.part = "get_dispatch_layout", .is_local = true},
      {.part = "_epilogue_impl", .is_local = true},
      {"deep_ep::elastic::pp_send", kSend},
      {"deep_ep::elastic::pp_recv", kRecv},
      {"deep_ep::elastic::barrier", kBarrier},
      {"deep_ep::intranode::barrier", kBarrier},
      {"deep_ep::", kAllToAll},
      {"dpsk::ep::", kAllToAll},
      // NVSHMEM
      {"_on_stream_kernel"},
      {"nvshmemi_"},
      // PyTorch's symmetric memory
      {"multimem_all_reduce"},
      {"multimem_all_gather"},
      {"one_shot_all_reduce"},
      {"two_shot_all_reduce"},
      {"symmetric_memory::barrier_kernel"},
      {"symmetric_memory::put_signal_kernel", kSend},
      {"symmetric_memory::wait_signal_kernel", kRecv},
      {"nvshmem_extension::allToAll"},
      {"nvshmem_extension::exchangeSplit", kAllToAll},
      // vLLM and SGLang; on ROCm also AITER's, which keep these names
      {"cross_device_reduce"},
      // FlashInfer and TensorRT-LLM
      {"allreduce_fusion"},
      {"AllreduceFusionKernel"},
      {"twoshotAllreduceKernel"},
      {"twoshot_allreduce_kernel"},
      {"oneShotAllReduceKernel"},
      {"twoShotAllReduceKernel"},
      {"lamport_style_one_shot"},
      {"lowPrecisionTwoShot", kAllReduce},
      {"moeAllToAllKernel"},
      {"moeA2ADispatchKernel", kAllToAll},
      {"moeA2ACombineKernel", kAllToAll},
      // Transformer Engine
      {"kuserbuffers_pushsendrecv", kSendRecv},
      {"kuserbuffers_pushsend", kSend},
      {"kuserbuffers_pullsend", kSend},
      {"kuserbuffers_pushrecv", kRecv},
      {"kuserbuffers_pullrecv", kRecv},
      {"_gpu_mc_rs", kReduceScatter},
      {"_gpu_rr_rs", kReduceScatter},
      {"_gpu_mc_ag", kAllGather},
      {"_gpu_rr_ag", kAllGather},
      {"_gpu_rw_ag", kAllGather},
      {"userbuffers_fp16_sum_inplace_gpu", kAllReduce},
      // ROCm: QuickReduce, AITER and MoRI
      {"quickreduce::", kAllReduce},
      {"aiter::allgather"},
      {"aiter::reduce_scatter"},
      {"EpDispatchIntraNode", kAllToAll},
      {"EpDispatchInterNode", kAllToAll},
      {"EpCombineIntraNode", kAllToAll},
      {"EpCombineInterNode", kAllToAll},
  });
}();

const CustomKernel* find_custom_kernel(std::string_view name) {
  const auto* const found = std::ranges::find_if(kCustomKernels, [&](const CustomKernel& kernel) {
    return name.find(kernel.part) != std::string_view::npos;
  });
  return found == kCustomKernels.end() ? nullptr : found;
}

bool is_of_nccl_family(std::string_view name) {
  if (name.starts_with("_Z")) {
    // A mangled name that was cut short: the function's name follows its length.
    name.remove_prefix(std::min(name.size(), name.find_first_not_of("_ZNL0123456789")));
  }
  if (constexpr std::string_view kReturnType = "void "; name.starts_with(kReturnType)) {
    name.remove_prefix(kReturnType.size());
  }
  return name.starts_with("nccl") || name.starts_with("rccl") || name.starts_with("msccl");
}

}  // namespace

bool is_communication_kernel(std::string_view name) {
  const std::string plain = demangle(name);
  const CustomKernel* custom = find_custom_kernel(plain);
  return is_of_nccl_family(plain) || (custom != nullptr && !custom->is_local);
}

Function function_of_kernel(std::string_view name) {
  const CustomKernel* custom = find_custom_kernel(name);
  return custom != nullptr && custom->function != Function::kUnknown
             ? custom->function
             : function_named(short_kernel_name(name));
}

}  // namespace dprof
