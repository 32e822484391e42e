#!/usr/bin/env python3
"""How fast, and in how much memory, dprof reports on large runs. The runs are simulated.

Each is a data- and tensor-parallel job with one late rank, on hosts of eight ranks whose clocks
differ. The report is the full one, with the graph and the findings, on two cores.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
LATE_RANK = 5
# About 1,000 events a step on each rank, with a collective for every 20 kernels.
JOB = ["--tensor", "2", "--layers", "6", "--kernels", "32", "--skew-ms", "200",
       "--late-rank", str(LATE_RANK)]
GIB = 1 << 30


@dataclass
class Case:
    ranks: int
    steps: int
    events: int = 0
    seconds: list[float] = field(default_factory=list)
    peak_bytes: list[float] = field(default_factory=list)

    def path(self, scratch: Path) -> Path:
        return scratch / f"{self.ranks}x{self.steps}.dprof"

    def __str__(self) -> str:
        return f"{self.ranks:,} ranks, {self.events / 1e6:.1f} million events"


def simulate(build: Path, scratch: Path, cases: list[Case]) -> None:
    jobs = [subprocess.Popen([str(build / "tools" / "simulate"), str(case.path(scratch)), *JOB,
                              "--ranks", str(case.ranks), "--steps", str(case.steps)],
                             stdout=subprocess.PIPE) for case in cases]
    for case, job in zip(cases, jobs):
        case.events = json.loads(job.communicate()[0])["events"]


def time_report(build: Path, scratch: Path, case: Case) -> None:
    start = time.monotonic()
    with subprocess.Popen([build / "bin" / "dprof", "report", case.path(scratch)],
                          stdout=subprocess.PIPE, text=True) as report:
        assert report.stdout
        text = report.stdout.read()
        _, status, usage = os.wait4(report.pid, 0)
    case.seconds.append(time.monotonic() - start)
    case.peak_bytes.append(usage.ru_maxrss * 1024)
    if status != 0 or f"rank {LATE_RANK}" not in text.lower():
        raise SystemExit(f"the report on {case} failed or missed the late rank:\n{text}")


def peak_unspilled(build: Path, scratch: Path, case: Case) -> float:
    """The most memory that a report holds outside its spill file, with a budget of 256 MiB."""
    peak = 0
    with subprocess.Popen([build / "bin" / "dprof", "report", case.path(scratch)],
                          env={**os.environ, "DPROF_SPILL_ABOVE": "256M"},
                          stdout=subprocess.DEVNULL) as report:
        while report.poll() is None:
            status = Path(f"/proc/{report.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.02)
    if report.returncode != 0:
        raise SystemExit(f"the report on {case} failed")
    return peak * 1024


def show(what: str, values: list[float], unit: str, relation: str, target: float) -> None:
    middle = statistics.median(values)
    is_met = middle >= target if relation == "at least" else middle <= target
    print(f"{what}: {middle:.2f} {unit} ({min(values):.2f} to {max(values):.2f}); "
          f"target {relation} {target:g}: {'met' if is_met else 'MISSED'}")


def ratios(larger: list[float], smaller: list[float]) -> list[float]:
    return [a / b for a, b in zip(larger, smaller)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=SOURCE / "build")
    parser.add_argument("--quick", action="store_true", help="a tenth of the events, once")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    ranks, steps = (320, 30) if arguments.quick else (1024, 110)
    large = Case(ranks, steps)
    fewer_steps = Case(ranks, steps // 10)
    fewer_ranks = Case(ranks // 20 * 2, steps)
    small_job = Case(16, steps * 6)
    long_job = Case(16, steps * 60)
    cases = [large, fewer_steps, fewer_ranks, small_job]
    with tempfile.TemporaryDirectory() as folder:
        simulate(arguments.build, Path(folder), [*cases, long_job])
        for _ in range(1 if arguments.quick else 3):
            for case in cases:
                time_report(arguments.build, Path(folder), case)
        unspilled = [peak_unspilled(arguments.build, Path(folder), case)
                     for case in (small_job, long_job)]

    print("Simulated runs; medians, with the lowest and highest of the rounds.")
    show(f"{large}", [large.events / 1e6 / s for s in large.seconds], "million events/s",
         "at least", 5)
    show(f"{large}", [peak / GIB for peak in large.peak_bytes], "GiB", "at most", 2)
    show("ten times the iterations", ratios(large.seconds, fewer_steps.seconds),
         "times the time", "at most", 12)
    show("ten times the ranks", ratios(large.seconds, fewer_ranks.seconds),
         "times the time", "at most", 12)
    show(f"{small_job}, from the run directory to the report", small_job.seconds, "s", "at most", 3)
    growth = statistics.median(large.peak_bytes) - statistics.median(fewer_steps.peak_bytes)
    print(f"data that grows with the run: {growth / (large.events - fewer_steps.events):.1f} "
          f"bytes an event")
    for case, peak in zip((small_job, long_job), unspilled):
        print(f"{case}, spilling above 256 MiB: {peak / 2**20:.0f} MiB in memory")


if __name__ == "__main__":
    main()
