#!/usr/bin/env python3
"""What tracing costs the traced program, beside Nsight Systems, bare CUPTI and torch.profiler.

A copy of the workload stays resident under each tool, and the copies take turns. Processes differ
by more than rounds do, so several generations of them are started. Parts that need a GPU, nsys or
PyTorch are left out where those are missing.
"""

import argparse
import collections
import contextlib
import glob
import importlib.util
import json
import math
import os
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator, NamedTuple

LAUNCHES = "50000"
Samples = dict[tuple[str, str], list[float]]


class Tool(NamedTuple):
    name: str
    prefix: list[str]
    suffix: list[str] = []
    afterwards: list[str] = []  # Run once the workload is warm.


class Worker:
    """A workload that answers each order with a time, through pipes that no tool touches."""

    def __init__(self, tool: Tool, workload: list[str], folder: Path) -> None:
        pipes = [tempfile.mkdtemp(dir=folder) + "/pipe" for _ in range(2)]
        for pipe in pipes:
            os.mkfifo(pipe)
        self.tool = tool
        self.process = subprocess.Popen(
            [*tool.prefix, *workload, *pipes, *tool.suffix], stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        # Opened for both directions, so that a workload that fails to start blocks nothing.
        self.orders, self.answers = (open(pipe, "r+b", buffering=0) for pipe in pipes)

    def ask(self, order: str) -> float:
        self.orders.write(f"{order}\n".encode())
        while not select.select([self.answers], [], [], 1)[0]:
            if self.process.poll() is not None:
                sys.exit(f"{self.tool.name}: the workload ended with {self.process.returncode}")
        return float(self.answers.readline())


@contextlib.contextmanager
def workers(tools: list[Tool], workload: list[str], folder: Path) -> Iterator[list[Worker]]:
    started = [Worker(tool, workload, folder) for tool in tools]
    try:
        yield started
    finally:
        for worker in started:
            worker.orders.close()
            worker.answers.close()
        for worker in started:
            worker.process.wait()


def judge(name: str, values: list[float], unit: str, limit: float | None = None) -> None:
    low, median, high = statistics.quantiles(values, n=4) if len(values) > 1 else values * 3
    verdict = "" if limit is None else f"target {limit:g}: {'met' if median <= limit else 'MISSED'}"
    print(f"  {name:44} {median:9.2f} {unit:3} (quartiles {low:.2f} to {high:.2f})  {verdict}")


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


class Bench:
    def __init__(self, build: Path, scratch: Path, generations: int, rounds: int,
                 with_detailed_peers: bool, most_seconds: float) -> None:
        self.most_seconds = most_seconds
        self.build, self.scratch = build, scratch
        self.with_detailed_peers = with_detailed_peers
        self.generations, self.rounds = generations, rounds
        self.dprof = str(build / "bin" / "dprof")
        copies = [shutil.which("nsys"), *glob.glob("/opt/nvidia/nsight-compute/*/host/*/nsys")]
        nsys = next(filter(None, copies), None)
        self.nsys = [] if nsys is None else [Tool("nsys", [
            nsys, "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none", "-f", "true",
            "-o", str(scratch / "nsys")])]

    def wrapped(self, name: str, *options: str) -> Tool:
        return Tool(name, [f"{self.dprof}-wrap", "--report", "false", "-f", "true", "-o",
                           str(self.scratch / name), *options])

    def bare_cupti(self) -> Tool:
        library = self.build / "tools" / "libbare_cupti.so"
        return Tool("bare CUPTI", ["env", f"CUDA_INJECTION64_PATH={library}"])

    def sample(self, tools: list[Tool], workload: list[str], orders: list[str],
               pause: float = 0) -> Samples:
        samples: Samples = collections.defaultdict(list)
        deadline = time.monotonic() + self.most_seconds
        for _ in range(self.generations):
            if samples and time.monotonic() > deadline:
                break
            with workers(tools, workload, self.scratch) as started:
                for worker in started:
                    for order in orders:
                        worker.ask(order)
                    if worker.tool.afterwards:
                        subprocess.run(worker.tool.afterwards, check=True, capture_output=True)
                for turn in range(self.rounds):
                    if samples and time.monotonic() > deadline:
                        break
                    first = turn % len(started)
                    for order in orders:
                        for worker in started[first:] + started[:first]:
                            time.sleep(pause)
                            samples[worker.tool.name, order].append(worker.ask(order))
        print(f"  over {len(samples[tools[0].name, orders[0]])} rounds")
        return samples

    def report_size(self, run: Path) -> None:
        text = subprocess.check_output([self.dprof, "report", "--format", "json", run])
        quality = json.loads(text)["quality"]
        judge(f"run size, {quality['events']} events, {quality['lost_events']} lost",
              [size_of(run) / quality["events"]], "B", 8)

    def callbacks(self) -> None:
        print("Cost of one event to its thread (NCCL simulated)")
        limits = {"clock": None, "ring": 100, "nvtx": 100, "nccl": 1000}
        workload = [str(self.build / "tools" / "callbacks")]
        samples = self.sample([self.wrapped("dprof")], workload, list(limits), pause=0.15)
        for name, limit in limits.items():
            judge(name, samples["dprof", name], "ns", limit)

    def mpi(self) -> None:
        print("The MPI example on two ranks")
        subprocess.run(
            ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader",
             "--mca", "oob_tcp_if_include", "lo", "-np", "2", *self.wrapped("mpi").prefix,
             str(self.build / "bin" / "train-mpi"), "--steps", "1000", "--load-ms", "0",
             "--bucket-kib", "16"], check=True, capture_output=True)
        self.report_size(self.scratch / "mpi")

    def launches(self) -> None:
        print("Time added to each launch of an empty kernel")
        stop = [self.dprof, "stop", str(self.scratch / "stopped")]
        tools = [Tool("untraced", []), self.bare_cupti(), self.wrapped("default"),
                 self.wrapped("sample", "--mode", "sample", "--detail-every", "3600",
                              "--detail-for", "0.01"),
                 self.wrapped("stopped")._replace(afterwards=stop), *self.nsys]
        samples = self.sample(tools, [str(self.build / "tools" / "launches")], [LAUNCHES])
        untraced = samples["untraced", LAUNCHES]
        judge("untraced, in all", untraced, "ns")
        added = {tool.name: [a - b for a, b in zip(samples[tool.name, LAUNCHES], untraced)]
                 for tool in tools[1:]}
        for name, values in added.items():
            judge(name, values, "ns")
        for name, other, limit in [("default", "bare CUPTI", 1.15), ("default", "nsys", 0.8),
                                   ("sample", "nsys", 0.2), ("stopped", "nsys", 0.2)]:
            if other in added:
                usual = statistics.median(added[other])
                judge(f"{name} / {other}", [value / usual for value in added[name]], "x", limit)
        self.report_size(self.scratch / "default")

    def pytorch(self) -> None:
        print("Step time of a PyTorch transformer")
        tools = [Tool("untraced", []), self.bare_cupti(), self.wrapped("default"),
                 self.wrapped("no Python", "--python", "false"),
                 self.wrapped("counters", "--gpu-counters"),
                 self.wrapped("sample", "--mode", "sample"), *self.nsys]
        if self.with_detailed_peers:
            tools += [Tool("nsys, operators", [*tool.prefix[:-1], f"{tool.prefix[-1]}-operators",
                                               "--pytorch=autograd-shapes-nvtx,functions-trace"])
                      for tool in self.nsys]
            tools += [Tool("torch.profiler", [], ["--profile"]),
                      Tool("torch.profiler, stacks", [], ["--profile", "--detail"])]
        workload = [sys.executable, str(Path(__file__).with_name("transformer.py"))]
        samples = self.sample(tools, workload, ["gpu-bound", "launch-bound", "Transformers"])
        limits = {("default", "gpu-bound"): 0.7, ("sample", "gpu-bound"): 0.2,
                  ("default", "launch-bound"): 6, ("default", "Transformers"): 6}
        for (name, model), values in samples.items():
            if name == "untraced":
                judge(f"{model}, untraced", [value / 1e6 for value in values], "ms")
            else:
                growth = [100 * (a / b - 1) for a, b in zip(values, samples["untraced", model])]
                judge(f"{model}, {name}", growth, "%", limits.get((name, model)))
        for model, part, tool, without, limit in [
                ("gpu-bound", "lines and operators", "default", "no Python", 0.3),
                ("launch-bound", "lines and operators", "default", "no Python", 3),
                ("gpu-bound", "counters", "counters", "default", 2)]:
            rounds = zip(*(samples[name, model] for name in (tool, without, "untraced")))
            judge(f"{model}, added by {part}",
                  [100 * (full - plain) / bare for full, plain, bare in rounds], "%", limit)
        self.report_size(self.scratch / "default")
        if (peer := self.scratch / "nsys.nsys-rep").exists():
            judge("run size / nsys's report",
                  [size_of(self.scratch / "default") / peer.stat().st_size], "x", 0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["callbacks", "mpi", "launches", "pytorch"])
    parser.add_argument("--no-detailed-peers", action="store_true",
                        help="leave out torch.profiler and nsys --pytorch, which take most time")
    parser.add_argument("--seconds", type=float, default=math.inf,
                        help="begin no round of a part after this long")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    has_gpu = bool(shutil.which("nvidia-smi")) and (build / "tools" / "launches").exists()
    possible = {"callbacks": True, "mpi": (build / "bin" / "train-mpi").exists(),
                "launches": has_gpu, "pytorch": has_gpu and bool(importlib.util.find_spec("torch"))}
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(build, Path(folder), *((1, 5) if arguments.quick else (3, 6)),
                      with_detailed_peers=not arguments.no_detailed_peers,
                      most_seconds=arguments.seconds)
        for part in [arguments.only] if arguments.only else possible:
            if possible[part]:
                getattr(bench, part)()
            else:
                print(f"{part}: not measured, since this machine or build lacks what it needs")


if __name__ == "__main__":
    main()
