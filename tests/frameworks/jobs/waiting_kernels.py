"""A kernel waits for one that is launched later, as NCCL's do, for nearly all of some seconds.

It gives up after a second, so a tool that holds back launches shows as a count, and not as a hang.
"""

import time

import cupy
from torch_rank import finish

SOURCE = r"""
extern "C" __global__ void wait_for(volatile int* flags, int round) {
  const long long start = clock64();
  while (flags[0] != round && clock64() - start < 2000000000LL) {}
  flags[1] += flags[0] != round;
}
extern "C" __global__ void release(int* flags, int round) { flags[0] = round; }
"""
ROUNDS = 150

kernels = cupy.RawModule(code=SOURCE)
wait_for, release = map(kernels.get_function, ["wait_for", "release"])
flags = cupy.zeros(2, dtype="int32")
first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
release((1,), (1,), (flags, 0))
wait_for((1,), (1,), (flags, 0))
cupy.cuda.Device().synchronize()
for number in range(1, ROUNDS):
    wait_for((1,), (1,), (flags, number), stream=first)
    time.sleep(0.04)
    release((1,), (1,), (flags, number), stream=second)
    first.synchronize()
finish(gave_up=int(flags[1]))
