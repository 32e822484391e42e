#include "trace/names.h"

#include <gtest/gtest.h>

#include "trace/communication_kernels.h"

namespace dprof {
namespace {

TEST(Names, TellsCommunicationKernelsFromCompute) {
  for (const char* name :
       {"ncclKernel_AllReduce_RING_LL_Sum_float(ncclWorkElem)", "ncclDevKernel_Generic",
        "_Z22ncclDevKernel_SendRecv24ncclDevKernelArgsStorageILm4096EE",
        "_Z39ncclDevKernel_AllReduce_Sum_f32_RING_LL24n", "void rcclGenericKernel<1, false>(x)",
        "mscclKernel_Sum", "void vllm::cross_device_reduce_1stage<half, 8>(int)"}) {
    EXPECT_TRUE(is_communication_kernel(name)) << name;
  }
  for (const char* name : {"gridSyncKernel", "void at::reduce_kernel<512>(ncclLike)", ""}) {
    EXPECT_FALSE(is_communication_kernel(name)) << name;
  }
}

TEST(Names, KnowsWhatOtherLibrariesKernelsDo) {
  using enum Function;
  const std::pair<const char*, Function> kernels[] = {
      {"void deep_ep::internode_ll::combine<false, 7168, 9>(void*)", kAllToAll},
      {"void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int)", kBarrier},
      {"void c10d::symmetric_memory::barrier_kernel(unsigned int**, int)", kBarrier},
      {"void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<float, 16, 8>()",
       kAllReduce},
      {"void tensorrt_llm::kernels::oneShotAllReduceKernel<half, 8>(P)", kAllReduce},
      {"void userbuffers_fp16_sum_inplace_gpu_rr_rs_oop<8>(int)", kReduceScatter},
      {"kuserbuffers_pushrecv(int, int)", kRecv},
      {"void mori::moe::EpDispatchIntraNodeKernel<half>(A)", kAllToAll}};
  for (const auto& [name, function] : kernels) {
    EXPECT_TRUE(is_communication_kernel(name)) << name;
    EXPECT_EQ(function_of_kernel(name), function) << name;
  }
  EXPECT_FALSE(is_communication_kernel("void deep_ep::elastic::dispatch_copy_epilogue_impl<8>()"));
  EXPECT_FALSE(is_communication_kernel("void deep_ep::layout::get_dispatch_layout<256>(long*)"));
}

TEST(Names, ReadsFunctionsInAnySpelling) {
  EXPECT_EQ(function_named("_reduce_scatter_base"), Function::kReduceScatter);
  EXPECT_EQ(function_named("MPI_Ibcast"), Function::kBroadcast);
  EXPECT_EQ(function_named("ncclDevKernel_SendRecv(ncclDevComm*)"), Function::kSendRecv);
  EXPECT_EQ(function_named("ncclDevKernel_Generic(AllReduceArgs)"), Function::kUnknown);
}

TEST(Names, ClassifiesCudaCalls) {
  EXPECT_EQ(cuda_call_kind("cuLaunchKernelEx_ptsz"), CudaCallKind::kLaunch);
  EXPECT_EQ(cuda_call_kind("cudaMemcpy_v3020"), CudaCallKind::kBlockingCopy);
  EXPECT_EQ(cuda_call_kind("hipMemcpyHtoDAsync"), CudaCallKind::kCopy);
  EXPECT_EQ(cuda_call_kind("cudaLaunchHostFunc"), CudaCallKind::kOther);
  EXPECT_EQ(cuda_call_kind("cudaEventQuery"), CudaCallKind::kOther);
}

TEST(Names, ShortensKernelNames) {
  EXPECT_EQ(short_kernel_name("void at::(anonymous namespace)::fill<4, a::b<c> >(int, a::d)"),
            "fill");
  EXPECT_EQ(short_kernel_name("sm90_xmma_gemm"), "sm90_xmma_gemm");
}

}  // namespace
}  // namespace dprof
