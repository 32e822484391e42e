"""PyTorch traces with profile_memory=True, of steps that take 10 ms."""

from foreign_traces import event, kernel, launch, write_kineto

MIB = 1 << 20
GPU_BYTES = 8192 * MIB
STEP_US = 10_000


def reading(time, allocated, name="[memory]", device_type=1, **more):
    return {"ph": "i", "cat": "cpu_instant_event", "s": "t", "name": name, "pid": 100, "tid": 100,
            "ts": time, "args": {"Total Reserved": allocated + 8 * MIB,
                                 "Total Allocated": allocated, "Bytes": 512, "Addr": 4096,
                                 "Device Id": 0, "Device Type": device_type, **more}}


def write_memory_job(folder, *kept_mib, step_mib=200, last_events=()):
    """Each of `kept_mib` lists what a rank holds after each step. A step needs `step_mib` more."""
    folder.mkdir()
    for rank, kept in enumerate(kept_mib):
        events = []
        for step, mib in enumerate(kept):
            start = 1000 + step * STEP_US
            events += [event("user_annotation", f"ProfilerStep#{step}", start, STEP_US - 10),
                       launch(start + 10, step + 1),
                       kernel("gemm", start + 30, 9900, correlation=step + 1),
                       reading(start + 100, round((mib + step_mib) * MIB)),
                       reading(start + 200, 99_000 * MIB, device_type=0),
                       reading(start + 9000, round(mib * MIB))]
        write_kineto(folder / f"rank{rank}.json", [*events, *last_events], rank,
                     world_size=len(kept_mib),
                     deviceProperties=[{"id": 0, "name": "GPU", "totalGlobalMem": GPU_BYTES}])
    return folder
