"""Kernels that each meet another limit: tensor cores, DRAM, occupancy and shared memory's banks.

With the argument `once`, it runs two steps, and only the second between cudaProfilerStart and Stop.
"""

import sys
import time

import cupy
import torch
from torch_rank import finish

SOURCE = r"""
// With a stride of 32 words, all threads of a warp read the same bank.
template <int Stride>
__device__ void read_shared(float* out, int rounds) {
  __shared__ volatile float tile[32 * 33];
  for (int i = threadIdx.x; i < 32 * 33; i += blockDim.x) tile[i] = i;
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < rounds; ++i) sum += tile[threadIdx.x % 32 * Stride + i % 32];
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
extern "C" __global__ void same_bank(float* out) { read_shared<32>(out, 1024); }
extern "C" __global__ void padded_banks(float* out) { read_shared<33>(out, 2048); }
extern "C" __global__ void few_warps(float* out) {
  float value = threadIdx.x;
  for (int i = 0; i < 100000; ++i) value = value * 1.0001f + 0.5f;
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}
"""
SECONDS = 4

kernels = cupy.RawModule(code=SOURCE)
multiprocessors = torch.cuda.get_device_properties(0).multi_processor_count
matrix = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
vector = torch.randn(1 << 27, device="cuda")
out = torch.empty(1 << 22, device="cuda")


def step():
    with torch.cuda.nvtx.range("step"):
        matrix @ matrix
        vector + vector
        for name, blocks, threads in [("same_bank", 16, 256), ("padded_banks", 32, 256),
                                      ("few_warps", 1, 256)]:
            kernels.get_function(name)((blocks * multiprocessors,), (threads,), (out.data_ptr(),))
        torch.cuda.synchronize()


step()
if "once" in sys.argv:
    torch.cuda.profiler.start()
    step()
    torch.cuda.profiler.stop()
else:
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        step()
finish()
