#!/usr/bin/env python3
"""How fast, and in how much memory, dprof reports on large runs. The runs are simulated.

Each has one late rank, on hosts of eight ranks whose clocks differ. The report is the full one,
with the graph and the findings, on two cores. Ratios are between runs of one round.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
LATE_RANK = 1
# About 1,000 events a step on each rank, with a collective for every 20 kernels.
WIDE = ["--tensor", "2", "--layers", "6", "--kernels", "32"]
# 26 events a step, with one collective.
TINY = ["--layers", "1", "--kernels", "1", "--late-ms", "2"]
REQUESTS = [*TINY, "--requests", "500"]
MIB = 1 << 20


@dataclass
class Job:
    path: Path
    ranks: int
    steps: int
    events: int

    def __str__(self) -> str:
        return f"{self.ranks:,} ranks, {self.steps:,} steps, {self.events / 1e6:.1f} million events"


@dataclass
class Report:
    """One command on one job, with its figures from each round."""

    dprof: Path
    job: Job
    format: str = "text"
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    peak_mib: list[float] = field(default_factory=list)

    def measure(self) -> None:
        is_text = self.format == "text"
        start = time.monotonic()
        with subprocess.Popen([self.dprof, "report", self.job.path, "--format", self.format],
                              stdout=subprocess.PIPE if is_text else subprocess.DEVNULL) as report:
            text = report.stdout.read().decode() if report.stdout else ""
            _, status, usage = os.wait4(report.pid, 0)
        self.seconds.append(time.monotonic() - start)
        self.cpu_seconds.append(usage.ru_utime + usage.ru_stime)
        self.peak_mib.append(usage.ru_maxrss * 1024 / MIB)
        if status != 0 or (is_text and f"Rank {LATE_RANK}'s host" not in text):
            raise SystemExit(f"the report on {self.job} failed or missed the late rank:\n{text}")


def simulate(build: Path, scratch: Path, ranks: int, steps: int, shape: list[str]) -> Job:
    path = scratch / f"{len(list(scratch.iterdir()))}.dprof"
    done = subprocess.run([str(build / "tools" / "simulate"), str(path), *shape,
                           "--ranks", str(ranks), "--steps", str(steps), "--skew-ms", "200",
                           "--late-rank", str(LATE_RANK)], stdout=subprocess.PIPE, check=True)
    return Job(path, ranks, steps, json.loads(done.stdout)["events"])


def spread(values: list[float], unit: str) -> str:
    return f"{statistics.median(values):.2f} {unit} ({min(values):.2f} to {max(values):.2f})"


def show(what: str, values: list[float], unit: str, relation: str, target: float) -> None:
    middle = statistics.median(values)
    is_met = middle >= target if relation == "at least" else middle <= target
    print(f"{what}: {spread(values, unit)}; "
          f"target {relation} {target:g}: {'met' if is_met else 'MISSED'}", flush=True)


def ratios(larger: list[float], smaller: list[float]) -> list[float]:
    return [a / b for a, b in zip(larger, smaller)]


def compare(what: str, larger: Report, smaller: Report, target: float) -> None:
    show(what, ratios(larger.seconds, smaller.seconds), "times the time", "at most", target)
    print(f"  {spread(ratios(larger.cpu_seconds, smaller.cpu_seconds), 'times the CPU time')}; "
          f"{spread(ratios(larger.peak_mib, smaller.peak_mib), 'times the memory')}", flush=True)


class Bench:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.build: Path = arguments.build
        self.baseline: Path | None = arguments.baseline
        self.rounds: int = 1 if arguments.quick else arguments.rounds
        self.shrink = 10 if arguments.quick else 1
        self.scratch = scratch

    def report(self, ranks: int, steps: int, shape: list[str]) -> Report:
        job = simulate(self.build, self.scratch, ranks, steps, shape)
        return Report(self.build / "bin" / "dprof", job)

    def measure(self, *reports: Report) -> None:
        for _ in range(self.rounds):
            for report in reports:
                report.measure()

    def many_ranks(self) -> None:
        ranks = 1024 // self.shrink
        large = self.report(ranks, 110, WIDE)
        fewer_ranks = self.report(ranks // 20 * 2, 110, WIDE)
        small = self.report(16, 660, WIDE)
        earlier = [Report(self.baseline, large.job)] if self.baseline else []
        self.measure(large, *earlier, fewer_ranks, small)
        show(f"{large.job}", [large.job.events / 1e6 / s for s in large.seconds],
             "million events/s", "at least", 10)
        show(f"{large.job}", large.peak_mib, "MiB", "at most", 1024)
        for baseline in earlier:
            compare("the same against the baseline", large, baseline, 1)
        compare("ten times the ranks", large, fewer_ranks, 12)
        show(f"{small.job}, from the run directory to the report", small.seconds, "s", "at most", 3)

    def most_ranks(self) -> None:
        """Simulating this takes 7 GiB."""
        report = self.report(16_384 // self.shrink // 2 * 2, 5, WIDE)
        self.measure(report)
        show(f"{report.job}, in {spread(report.cpu_seconds, 's of CPU')}", report.seconds, "s",
             "at most", 120)
        show(f"{report.job}", report.peak_mib, "MiB", "at most", 8192)

    def many_steps(self, ranks: int, steps: int, most_mib: int) -> None:
        text = self.report(ranks, steps // self.shrink, TINY)
        fewer_steps = self.report(ranks, steps // self.shrink // 10, TINY)
        self.measure(text, fewer_steps)
        show(f"{text.job}, text in {spread(text.seconds, 's')}", text.peak_mib, "MiB", "at most",
             most_mib)
        compare("ten times the steps", text, fewer_steps, 11)
        for format in "json", "csv":
            other = Report(text.dprof, text.job, format)
            other.measure()
            show(f"the same as {format}, once, in {other.seconds[0]:.0f} s", other.peak_mib, "MiB",
                 "at most", most_mib)

    def many_names(self) -> None:
        steps = 2000 // self.shrink
        distinct = self.report(2, steps, [*REQUESTS, "--name-requests"])
        alike = self.report(2, steps, REQUESTS)
        self.measure(distinct, alike)
        compare(f"{steps * 500:,} distinct range names on each rank, against one", distinct, alike,
                2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=SOURCE / "build")
    parser.add_argument("--baseline", type=Path, help="another release's dprof, to compare with")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="a tenth of the events, once")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    print("Simulated runs; medians, with the lowest and highest of the rounds.")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments, Path(folder))
        bench.many_names()
        bench.many_ranks()
        bench.most_ranks()
        bench.many_steps(2, 1_000_000, 300)
        bench.many_steps(64, 100_000, 1024)


if __name__ == "__main__":
    main()
