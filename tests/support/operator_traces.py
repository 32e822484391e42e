"""Writes PyTorch profiler files of jobs that run given operators, for given times, in each step."""

from dataclasses import dataclass, field

from foreign_traces import ALL_REDUCE, collective, event, kernel, launch, write_kineto

H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0,
        "warpSize": 32, "numSms": 132, "maxThreadsPerMultiprocessor": 2048,
        "regsPerMultiprocessor": 65536, "sharedMemPerMultiprocessor": 233472}
HALF_FLOPS_PER_US = 989.4e6
BYTES_PER_US = 3.35e6
STEPS = 6
BFLOAT16 = "c10::BFloat16"


@dataclass
class Call:
    """An input is a tensor's sizes, a (type, sizes) pair, or a scalar as the profiler spells it."""

    operator: str
    inputs: list
    us: float
    kernel: str = "some_kernel"
    blocks: int = 1056
    type: str = BFLOAT16
    module: str = "Block_0"
    memset_first: bool = False
    beside_all_reduce: bool = False
    copy: str = ""
    launch: dict = field(default_factory=dict)

    def arguments(self):
        described = [("Scalar", [], each) if isinstance(each, str)
                     else (*each, "") if isinstance(each, tuple) else (self.type, each, "")
                     for each in self.inputs]
        return {name: [each[column] for each in described]
                for column, name in enumerate(["Input_type", "Input_Dims", "Concrete_Inputs"])}


def product(m, k, n, share, **more):
    """A matrix product at a share of the H100's 16-bit peak."""
    return Call("aten::mm", [[m, k], [k, n]], 2 * m * k * n / HALF_FLOPS_PER_US / share, **more)


def elementwise(name, tensors, sizes=(8192, 4096), share=0.85):
    us = 2 * (tensors + 1) * sizes[0] * sizes[1] / BYTES_PER_US / share
    return Call(f"aten::{name}", tensors * [list(sizes)], us)


TUNED = product(8192, 4096, 4096, 0.68, kernel="nvjet_tst_128x256_64x4_2x1_v_bz_coopA_TNT")
MISALIGNED = product(4096, 4095, 4096, 0.12, kernel="cutlass_75_tensorop_bf16_s1688gemm_tn_align1")
CHAIN = [elementwise("pow", 1), elementwise("add", 2), elementwise("tanh", 1),
         elementwise("mul", 2)]


def events_of(calls, ranks, host_us):
    """The GPU runs the calls back to back, and the host then waits for it and works `host_us`."""
    events, start = [], 1000

    def gpu_work(at, make, name="cudaLaunchKernel"):
        correlation = len(events) + 1
        events.extend([launch(at, correlation, name), make(correlation)])

    def memory_op(category, name, length):
        return lambda correlation: event(category, name, gpu, length, 0, 7, device=0, stream=7,
                                         correlation=correlation, bytes=4)

    for step in range(STEPS):
        host, gpu = start + 1, start + 20
        for call in calls:
            events.append(event("python_function", f"nn.Module: {call.module}", host, 10))
            events.append(event("cpu_op", call.operator, host + 1, 8, **call.arguments()))
            gpu = max(gpu, host + 10)
            if call.memset_first:
                gpu_work(host + 2, memory_op("gpu_memset", "Memset (Device)", 1), "cudaMemsetAsync")
                gpu += 1
            gpu_work(host + 5, memory_op("gpu_memcpy", call.copy, call.us) if call.copy else (
                lambda correlation: kernel(
                    call.kernel, gpu, call.us, correlation=correlation, grid=[call.blocks, 1, 1],
                    **{"block": [256, 1, 1], "registers_per_thread": 32, **call.launch})))
            if call.beside_all_reduce:
                gpu_work(host + 11, lambda correlation: kernel(
                    ALL_REDUCE, gpu + 5, call.us - 5, stream=20, correlation=correlation,
                    **collective("allreduce", list(range(ranks)))))
            host, gpu = host + 14, gpu + call.us
        events.append(event("cuda_runtime", "cudaDeviceSynchronize", host, max(gpu - host, 0) + 1,
                            correlation=len(events) + 1))
        end = max(gpu, host) + 2 + host_us
        events.append(event("user_annotation", f"ProfilerStep#{step}", start, end - start))
        start = end
    return events


def write_calls(folder, calls, ranks=1, host_us=0, **device):
    for rank in range(ranks):
        write_kineto(folder / f"rank{rank}.json", events_of(calls, ranks, host_us), rank,
                     world_size=ranks, host_name="a", deviceProperties=[{**H100, **device}])
    return folder
