#!/usr/bin/env python3
"""Leaves dprof on a job for half an hour, and watches memory and the run's size.

Memory is anonymous resident memory; the rings are shared mappings of a fixed size. It counts as
flat if the median of the last quarter is within 10% or 2 MB of that of the second quarter.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
ROLES = {"train-mpi": "application", "dprof-wrap": "wrapper", "dprof-aggregato": "aggregator"}
SAMPLE_SECONDS = 2


def memory_by_role(marker: str) -> dict[str, float]:
    """In MB, of the largest process in each role among those with `marker` in their environment."""
    largest: dict[str, float] = defaultdict(float)
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            role = ROLES.get((process / "comm").read_text().strip())
            if role and marker.encode() in (process / "environ").read_bytes():
                kib = int(re.findall(r"RssAnon:\s*(\d+)", (process / "status").read_text())[0])
                largest[role] = max(largest[role], kib * 1024 / 1e6)
    return largest


def size_of(run: Path) -> int:
    total = 0
    for folder, _, files in os.walk(run):
        for name in files:
            with suppress(OSError):
                total += os.path.getsize(os.path.join(folder, name))
    return total


def soak(build: Path, run: Path, minutes: float, limit: int) -> tuple[dict[str, list[float]], int]:
    """Each role's memory over time, and the run's largest size."""
    from harness import environment, mpirun

    memory: dict[str, list[float]] = defaultdict(list)
    largest = 0
    with subprocess.Popen(
            [*mpirun(4), build / "bin" / "dprof-wrap", "-o", run, "--max-size", str(limit),
             build / "bin" / "train-mpi", "--steps", "999999999", "--bucket-kib", "4",
             "--layers", "8", "--load-ms", "100"],
            env=environment(SOAK_RUN=run), stdin=subprocess.DEVNULL) as job:
        try:
            end = time.monotonic() + 60 * minutes
            while time.monotonic() < end:
                time.sleep(SAMPLE_SECONDS)
                assert job.poll() is None, "the job ended early"
                largest = max(largest, size_of(run))
                for role, megabytes in memory_by_role(f"SOAK_RUN={run}").items():
                    memory[role].append(megabytes)
        finally:
            job.terminate()
    while memory_by_role(f"SOAK_RUN={run}"):
        time.sleep(SAMPLE_SECONDS)
    return memory, largest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=SOURCE / "build")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--max-size-mib", type=int, default=8)
    parser.add_argument("--quick", action="store_true", help="half a minute")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    sys.path.insert(0, str(SOURCE / "tests" / "support"))
    minutes = 0.5 if arguments.quick else arguments.minutes
    limit = arguments.max_size_mib << 20

    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / "soak.dprof"
        memory, largest = soak(build, run, minutes, limit)
        result = json.loads(subprocess.check_output(
            [build / "bin" / "dprof", "report", "--format", "json", run]))
    quality = result["quality"]
    print(f"{minutes:g} minutes, 4 ranks, {len(result['iterations'])} iterations, "
          f"{quality.get('evicted_events', 0)} events evicted, {quality['lost_events']} lost")
    for role in ROLES.values():
        quarter = len(memory[role]) // 4
        early = statistics.median(memory[role][quarter:2 * quarter])
        late = statistics.median(memory[role][-quarter:])
        is_flat = late - early <= max(0.1 * early, 2)
        print(f"{role}: {early:.1f} MB, then {late:.1f} MB (peak {max(memory[role]):.1f}); "
              f"target flat: {'met' if is_flat else 'MISSED'}")
    print(f"largest size of the run: {largest / 2**20:.2f} MiB; target at most "
          f"{arguments.max_size_mib}: {'met' if largest <= limit else 'MISSED'}")


if __name__ == "__main__":
    main()
