#include "trace/names.h"

#include <gtest/gtest.h>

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
