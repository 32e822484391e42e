"""PyTorch traces of a tiny job whose every time is known: two ranks, of which rank 1 is late.

In each step of 10 ms, counted from the run's start, a rank loads its batch, runs two kernels that
overlap on one stream, joins an all-reduce that ends at 8 ms, and copies a megabyte.
"""

import json

STEPS = 4
STEP_US = 10_000
LATE_US = 4_000
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
HOSTILE = '</script><img src=x onerror="window.hacked=1">{{data}}<!--'


def step_events(step, late_us, suffix):
    events = []

    def add(category, name, start, length, **args):
        lane = {"pid": 0, "tid": args["stream"]} if "stream" in args else {"pid": 77, "tid": 77}
        events.append({"ph": "X", "cat": category, "name": name, **lane, "args": args,
                       "ts": 1_000_000 + step * STEP_US + start, "dur": length})

    def launch(name, at, start, end, category="kernel", call="cudaLaunchKernel", **args):
        correlation = 100 * step + len(events)
        add("cuda_runtime", call, at, 10, correlation=correlation)
        add(category, name, start, end - start, correlation=correlation, device=0, **args)

    shape = {"grid": [64, 2, 1], "block": [256, 1, 1], "registers per thread": 72}
    collective = {"Collective name": "allreduce", "In msg nelems": 2**18, "Out msg nelems": 2**18,
                  "dtype": "Float", "Group size": 2, "Process Group Name": "0",
                  "Process Group Description": "world" + suffix, "Process Group Ranks": "[0, 1]"}
    add("user_annotation", f"ProfilerStep#{step}", 0, STEP_US - 10)
    add("user_annotation", "load_batch" + suffix, 10, late_us + 80)
    launch("gemm" + suffix, late_us + 100, late_us + 120, late_us + 1120, stream=7, **shape)
    launch("gelu", late_us + 120, late_us + 920, late_us + 1920, stream=7, **shape)
    launch(ALL_REDUCE, late_us + 1980, late_us + 2000, 8000, stream=9, **shape, **collective)
    add("cuda_runtime", "cudaDeviceSynchronize", late_us + 2000, 6010 - late_us, correlation=0)
    launch("Memcpy DtoH (Device -> Pinned)", 8050, 8100, 9100, "gpu_memcpy", "cudaMemcpyAsync",
           stream=7, bytes=10**6)
    return events


def write_job(folder, suffix=""):
    """`suffix` is added to every name that a user or a program can choose."""
    folder.mkdir()
    for rank in range(2):
        events = [event for step in range(STEPS)
                  for event in step_events(step, rank * LATE_US, suffix)]
        (folder / f"rank{rank}.json").write_text(json.dumps({
            "distributedInfo": {"rank": rank, "world_size": 2},
            "host_name": "node" + suffix, "traceEvents": events}))
    return folder
