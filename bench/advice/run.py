#!/usr/bin/env python3
"""Whether the advice pays what dprof says: microbatches, stages, a router and packed sequences.

Each job is traced as it is. Then it runs untraced, before and after the change. The measured gain
must be within 15% of an estimate, and no more than a bound. Four ranks share one GPU under MPS.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator, NamedTuple

RANKS = 4
# The ranks stand in for separate GPUs. If they filled this one, each would slow the others.
GPU_USED_PCT = 50
TOLERANCE = 0.15
LONGEST_RUN_S = 150


class Case(NamedTuple):
    job: str
    kind: str
    words: str  # That the finding must use.
    is_bound: bool = False


CASES = [Case("microbatches", "pipeline_bubble", "8 microbatches", is_bound=True),
         Case("stages", "pipeline_imbalance", "Stage 2"),
         Case("router", "straggler", "router is skewed"),
         Case("sequences", "jitter", "sequences differ")]


@contextlib.contextmanager
def shared_gpu(folder: Path) -> Iterator[dict[str, str]]:
    """The variables that give each rank its share of the GPU, under a daemon of MPS."""
    share = {"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": str(GPU_USED_PCT / RANKS)}
    if "CUDA_MPS_PIPE_DIRECTORY" in os.environ:
        yield share
        return
    own = {**os.environ, "CUDA_MPS_PIPE_DIRECTORY": str(folder),
           "CUDA_MPS_LOG_DIRECTORY": str(folder)}
    subprocess.run(["nvidia-cuda-mps-control", "-d"], env=own, check=True,
                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield {**own, **share}
    finally:
        subprocess.run(["nvidia-cuda-mps-control"], input=b"quit\n", env=own, check=False)


def run_ranks(wrapper: list[str], jobs: list[str], variables: dict[str, str]) -> dict[str, float]:
    """The median step of each job, in nanoseconds."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    shared = {**os.environ, **variables, "WORLD_SIZE": str(RANKS), "LOCAL_RANK": "0",
              "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "OMP_NUM_THREADS": "1",
              "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "GLOO_SOCKET_IFNAME": "lo"}
    command = [*wrapper, sys.executable, str(Path(__file__).with_name("jobs.py")), *jobs]
    # NCCL lets ranks share a GPU if each poses as a host of its own.
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE if rank == 0 else None, text=True,
                              env={**shared, "RANK": str(rank), "NCCL_HOSTID": f"host{rank}"})
             for rank in range(RANKS)]
    try:
        output = ranks[0].communicate(timeout=LONGEST_RUN_S)[0]
        if ranks[0].returncode or any(rank.wait(LONGEST_RUN_S) for rank in ranks):
            sys.exit(f"{' '.join(jobs)} failed")
    finally:
        for rank in ranks:
            rank.terminate()
    lengths: dict[str, float] = json.loads(output.partition("RESULT ")[2].splitlines()[0])
    return lengths


def estimate_ns(build: Path, case: Case, folder: Path, variables: dict[str, str]) -> float | None:
    run = str(folder / f"{case.job}.dprof")
    run_ranks([str(build / "bin" / "dprof-wrap"), "-o", run, "-f", "true", "--report", "false"],
              [f"{case.job}:before"], variables)
    report = json.loads(subprocess.check_output(
        [build / "bin" / "dprof", "report", run, "--format", "json"]))
    return next((finding["step_gain_ns"] for finding in report["findings"]
                 if finding["kind"] == case.kind and case.words in finding["message"]), None)


def judge(case: Case, estimate: float | None, before: float, after: float) -> bool:
    gain = before - after
    holds = estimate is not None and (
        0 < gain <= estimate if case.is_bound else abs(gain - estimate) <= TOLERANCE * estimate)
    said = "no finding" if estimate is None else f"{'≤ ' * case.is_bound}{estimate / 1e6:.1f} ms"
    print(f"{case.job:13} {before / 1e6:8.1f} ms {after / 1e6:8.1f} ms {gain / 1e6:8.1f} ms "
          f"{said:>12}  {'ok' if holds else 'MISSED'}")
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--quick", action="store_true", help="only the router")
    parser.add_argument("--keep", type=Path, help="a folder in which the recordings stay")
    options = parser.parse_args()
    if not shutil.which("nvidia-cuda-mps-control") or not importlib.util.find_spec("torch"):
        print("Skipped: this needs a GPU, MPS and PyTorch.")
        return 0
    cases = [case for case in CASES if case.job == "router" or not options.quick]
    with tempfile.TemporaryDirectory() as scratch, shared_gpu(Path(scratch)) as variables:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        estimates = [estimate_ns(options.build, case, folder, variables) for case in cases]
        steps = run_ranks([], [f"{case.job}:{moment}" for case in cases
                               for moment in ("before", "after")], variables)
    print(f"{'change':13} {'before':>11} {'after':>11} {'gain':>11} {'dprof said':>12}")
    outcomes = [judge(case, estimate, steps[f"{case.job}:before"], steps[f"{case.job}:after"])
                for case, estimate in zip(cases, estimates)]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
