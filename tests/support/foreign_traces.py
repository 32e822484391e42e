"""Writes small PyTorch profiler files and Nsight Systems exports, laid out as those tools do."""

import json
import sqlite3

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
SEND_RECV = "ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)"
A100 = {"id": 0, "name": "NVIDIA A100", "computeMajor": 8, "computeMinor": 0, "warpSize": 32,
        "numSms": 108, "maxThreadsPerMultiprocessor": 2048, "regsPerMultiprocessor": 65536,
        "sharedMemPerMultiprocessor": 167936}


def event(category, name, start, duration, pid=100, tid=100, **args):
    """Times are in microseconds. An underscore in an argument's name stands for a space."""
    return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": start,
            "dur": duration, "args": {key.replace("_", " "): value for key, value in args.items()}}


def kernel(name, start, duration, stream=7, **args):
    return event("kernel", name, start, duration, 0, stream, device=0, stream=stream, **args)


def launch(start, correlation, name="cudaLaunchKernel"):
    return event("cuda_runtime", name, start, 2, correlation=correlation)


def collective(name, ranks, group="0", elements=1000, **more):
    """The arguments that PyTorch gives a communication kernel and its record_param_comms."""
    return {"Collective_name": name, "In_msg_nelems": elements, "Out_msg_nelems": elements,
            "dtype": "Float", "Group_size": len(ranks), "Process_Group_Name": group,
            "Process_Group_Ranks": json.dumps(ranks), **more}


def training_steps(ranks=(0, 1), steps=3, gemm_us=400, name="gemm"):
    """Each step: a kernel, an all-reduce of 200 us whose first half it overlaps, and a copy."""
    events = []
    for step in range(steps):
        start, first = 1000 + step * (gemm_us + 600), 10 * step + 1
        events += [
            event("user_annotation", f"ProfilerStep#{step}", start, gemm_us + 500),
            event("cpu_op", "aten::mm", start + 1, 8),
            launch(start + 2, first),
            kernel(name, start + 10, gemm_us, correlation=first, grid=[216, 1, 1],
                   block=[256, 1, 1], registers_per_thread=64, shared_memory=0),
            launch(start + 20, first + 1),
            kernel(ALL_REDUCE, start + gemm_us - 90, 200, stream=20, correlation=first + 1,
                   **collective("allreduce", list(ranks))),
            launch(start + 30, first + 2, "cudaMemcpyAsync"),
            event("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", start + gemm_us + 120, 50, 0, 7,
                  device=0, stream=7, correlation=first + 2, bytes=1_000_000),
        ]
    return events


def document(events, rank=None, world_size=2, **header):
    if rank is not None:
        header["distributedInfo"] = {"backend": "nccl", "rank": rank, "world_size": world_size}
    return {"schemaVersion": 1, "deviceProperties": [A100], **header, "traceEvents": events}


def write_kineto(path, events, rank=None, **header):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document(events, rank, **header), indent=2))
    return path


def write_job(folder, **options):
    """Two ranks on one host."""
    for rank in (0, 1):
        write_kineto(folder / f"worker{rank}.json", training_steps(**options), rank, host_name="a")
    return folder


def global_id(pid, tid=0):
    return 1 << 48 | pid << 24 | tid


class NsysExport:
    """Has only the tables and columns that rows were given for, as releases differ in both."""

    def __init__(self, host="node0", start_ns=1_700_000_000 * 10**9):
        self.tables = {"StringIds": []}
        self.add("TARGET_INFO_SYSTEM_ENV", name="Hostname", value=host)
        self.add("TARGET_INFO_SESSION_START_TIME", utcEpochNs=start_ns)

    def add(self, table, **row):
        self.tables.setdefault(table, []).append(row)

    def text(self, value):
        for row in self.tables["StringIds"]:
            if row["value"] == value:
                return row["id"]
        self.add("StringIds", id=len(self.tables["StringIds"]), value=value)
        return len(self.tables["StringIds"]) - 1

    def kernel(self, pid, name, start, end, correlation=0, device=0, **more):
        self.add("CUPTI_ACTIVITY_KIND_KERNEL", start=start, end=end, deviceId=device, streamId=7,
                 correlationId=correlation, globalPid=global_id(pid),
                 demangledName=self.text(name), **more)

    def call(self, pid, start, end, correlation, name="cudaLaunchKernel_v7000"):
        self.add("CUPTI_ACTIVITY_KIND_RUNTIME", start=start, end=end, correlationId=correlation,
                 globalTid=global_id(pid, pid), nameId=self.text(name))

    def range(self, pid, name, start, end, kind=59, domain=0, **more):
        self.add("NVTX_EVENTS", start=start, end=end, eventType=kind, text=name, domainId=domain,
                 globalTid=global_id(pid, pid), **more)

    def environment(self, **variables):
        for name, value in variables.items():
            self.add("META_DATA_CAPTURE", name="PROCESS_0:ENVIRONMENT_VARIABLE",
                     value=f'{name}="{value}"')

    def save(self, path):
        database = sqlite3.connect(path)
        database.execute("PRAGMA synchronous = OFF")
        for table, rows in self.tables.items():
            columns = list(dict.fromkeys(key for row in rows for key in row)) or ["id"]
            database.execute(f"CREATE TABLE {table} ({', '.join(f'[{c}]' for c in columns)})")
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})",
                                 [[row.get(column) for column in columns] for row in rows])
        database.commit()
        database.close()
        return path
