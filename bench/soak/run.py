#!/usr/bin/env python3
"""Leaves dprof on a job for half an hour, and watches memory and the run's size.

Memory is anonymous resident memory; the rings are shared mappings of a fixed size. It counts as
flat if the median of the last quarter is within 10% or 2 MB of that of the second quarter.

A leak must not take the machine with it. So each process may allocate only its share of the cap,
and the job is killed if all of them together, or the run on disk, outgrow theirs. A line is printed
each minute, so that a machine that goes down anyway leaves a record of what dprof held.
"""

import argparse
import json
import os
import re
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
ROLES = {"train-mpi": "application", "python3": "application", "dprof-wrap": "wrapper",
         "dprof-aggregato": "aggregator"}
SAMPLE_SECONDS = 2
RANKS = 4
# Each rank has a wrapper and a witness. The rest are mpirun, the aggregator and the counters.
MOST_PROCESSES = 3 * RANKS + 4
MOST_TIMES_THE_LIMIT = 8
LONGEST_LOST_TAIL_NS = 500_000_000
MIB = 1 << 20


@dataclass
class Process:
    pid: int
    role: str | None
    anonymous_mb: float
    resident_mb: float
    descriptors: int


@dataclass
class Course:
    """Each role's memory over time, and the most that the job held."""

    memory_mb: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    resident_mb: float = 0
    run_bytes: int = 0


def megabytes(key: str, text: str) -> float:
    return int(re.findall(rf"{key}:\s*(\d+)", text)[0]) * 1024 / 1e6


def processes_with(marker: str) -> list[Process]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if marker.encode() in (folder / "environ").read_bytes().split(b"\0"):
                status = (folder / "status").read_text()
                found.append(Process(
                    int(folder.name), ROLES.get((folder / "comm").read_text().strip()),
                    megabytes("RssAnon", status), megabytes("VmRSS", status),
                    len(os.listdir(folder / "fd"))))
    return found


def size_of(run: Path) -> int:
    total = 0
    for folder, _, files in os.walk(run):
        for name in files:
            with suppress(OSError):
                total += os.path.getsize(os.path.join(folder, name))
    return total


def show_minute(minute: int, processes: list[Process], run_bytes: int) -> None:
    machine = Path("/proc/meminfo").read_text()
    print(f"minute {minute}: {len(processes)} processes with "
          f"{sum(each.resident_mb for each in processes):.0f} MB and "
          f"{sum(each.descriptors for each in processes)} descriptors, a run of "
          f"{run_bytes / MIB:.2f} MiB; the machine has {megabytes('MemAvailable', machine):.0f} MB "
          f"free and {megabytes('SUnreclaim', machine):.0f} MB in the kernel", flush=True)


def watch(job: "subprocess.Popen[bytes]", run: Path, minutes: float, limit: int,
          cap: int) -> Course:
    course = Course()
    start = time.monotonic()
    shown = -1
    while (elapsed := (time.monotonic() - start) / 60) < minutes:
        time.sleep(SAMPLE_SECONDS)
        assert job.poll() is None, "the job ended early"
        processes = processes_with(f"SOAK_RUN={run}")
        run_bytes = size_of(run)
        course.run_bytes = max(course.run_bytes, run_bytes)
        course.resident_mb = max(course.resident_mb, sum(each.resident_mb for each in processes))
        assert course.resident_mb * 1e6 <= cap, "the job outgrew the memory cap"
        assert run_bytes <= MOST_TIMES_THE_LIMIT * limit, "the run is far over its limit"
        for role in ROLES.values():
            own = [each.anonymous_mb for each in processes if each.role == role]
            course.memory_mb[role] += [max(own)] if own else []
        if int(elapsed) > shown:
            shown = int(elapsed)
            show_minute(shown, processes, run_bytes)
    return course


def pytorch_job() -> list[str]:
    """The ranks share one GPU, and a slow loader keeps them from filling it."""
    return ["sh", "-c", f'RANK=$OMPI_COMM_WORLD_RANK WORLD_SIZE={RANKS} LOCAL_WORLD_SIZE={RANKS} '
            'LOCAL_RANK=0 MASTER_ADDR=127.0.0.1 MASTER_PORT=29477 OMP_NUM_THREADS=1 exec "$@"', "-",
            "python3", str(SOURCE / "examples" / "train.py"), "--steps", "99999999",
            "--slow-shard", "1", "--read-ms", "3"]


def soak(build: Path, run: Path, minutes: float, limit: int, cap: int, on_gpu: bool) -> Course:
    from harness import environment, mpirun

    def limit_memory() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (cap // MOST_PROCESSES, cap // MOST_PROCESSES))

    program = pytorch_job() if on_gpu else [
        str(build / "bin" / "train-mpi"), "--steps", "999999999", "--bucket-kib", "4", "--layers",
        "8", "--load-ms", "100"]
    # CUDA reserves far more address space than it uses, so there only the watch holds the cap.
    with subprocess.Popen(
            [*mpirun(RANKS), build / "bin" / "dprof-wrap", "-o", run, "--max-size", str(limit),
             *program], env=environment(SOAK_RUN=run), stdin=subprocess.DEVNULL,
            preexec_fn=None if on_gpu else limit_memory) as job:
        try:
            course = watch(job, run, minutes, limit, cap)
        except AssertionError:
            for process in processes_with(f"SOAK_RUN={run}"):
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            raise
        finally:
            job.terminate()
    while processes_with(f"SOAK_RUN={run}"):
        time.sleep(SAMPLE_SECONDS)
    return course


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=SOURCE / "build")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--max-size-mib", type=int, default=8)
    parser.add_argument("--memory-cap-mib", type=int,
                        help="for all processes: 4096, or 32768 with --gpu")
    parser.add_argument("--gpu", action="store_true", help="a PyTorch job in place of the MPI one")
    parser.add_argument("--quick", action="store_true", help="half a minute")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    sys.path.insert(0, str(SOURCE / "tests" / "support"))
    minutes = 0.5 if arguments.quick else arguments.minutes
    limit = arguments.max_size_mib * MIB

    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / "soak.dprof"
        cap_mib = arguments.memory_cap_mib or (32768 if arguments.gpu else 4096)
        course = soak(build, run, minutes, limit, cap_mib * MIB, arguments.gpu)
        result = json.loads(subprocess.check_output(
            [build / "bin" / "dprof", "report", "--format", "json", run]))
    quality, iterations = result["quality"], result["iterations"]
    print(f"{minutes:g} minutes, {RANKS} ranks, {len(iterations)} iterations, "
          f"{quality.get('evicted_events', 0)} events evicted, {quality['lost_events']} lost")
    # The job is killed, which may cost a rank the last half second of its recording.
    cut_ns = iterations[-1]["start_ns"] - LONGEST_LOST_TAIL_NS
    word = "iteration" if arguments.gpu else "step"
    is_whole = all(each["name"] == f"{word} {index}" and len(each["ranks"]) == RANKS
                   for index, each in enumerate(iterations) if each["start_ns"] < cut_ns)
    print(f"target every iteration, in order and with all ranks: {verdict(is_whole)}")
    for role, memory in course.memory_mb.items():
        quarter = len(memory) // 4
        early = statistics.median(memory[quarter:2 * quarter])
        late = statistics.median(memory[-quarter:])
        print(f"{role}: {early:.1f} MB, then {late:.1f} MB (peak {max(memory):.1f}); "
              f"target flat: {verdict(late - early <= max(0.1 * early, 2))}")
    print(f"all processes together: at most {course.resident_mb:.0f} MB resident")
    print(f"largest size of the run: {course.run_bytes / MIB:.2f} MiB; target at most "
          f"{arguments.max_size_mib}: {verdict(course.run_bytes <= limit)}")


if __name__ == "__main__":
    main()
