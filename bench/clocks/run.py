#!/usr/bin/env python3
"""How far dprof's clock alignment is from the truth, on hosts whose clocks were planted.

The hosts are namespaces of this machine, so it needs root. An error is the worst over a whole run.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]

# The target in microseconds. Without the kernel's stamps, only the bound is promised.
SCENARIOS = {
    "offsets from 5 ms to 3 days": 5,
    "drift from +100 to -100 ppm": 5,
    "saturated link": 20,
    "queue at the switch, one way": 20,
    "UDP blocked": None,
}


def measure(scenario: str, scratch: Path, seconds: float) -> list[tuple[float, float]]:
    """The error and the stated bound of each host that the scenario concerns, in microseconds."""
    from cluster import Cluster
    from live_jobs import Job, inspect
    from planted_clocks import OFFSETS_NS, Drift, saturate, worst_error_ns

    with Cluster(OFFSETS_NS) as cluster:
        first, *others = cluster.hosts
        prefixes = [host.enter(scratch) for host in cluster.hosts]
        drift = Drift(0, 0, 0)
        if scenario.startswith("drift"):
            drift = Drift.changing_in(seconds / 2, 100, -100)
            prefixes[1] = drift.prefix(others[0], scratch)
        elif scenario.startswith("saturated"):
            saturate(cluster, others[0], first)
        elif scenario.startswith("queue"):
            saturate(cluster, cluster.head, others[0], at_switch=True)
        elif scenario.startswith("UDP"):
            others[0].shell("ip rule add ipproto udp prohibit")
        with Job(scratch, prefixes=prefixes, per_tick=1) as job:
            job.advance(round(100 * seconds))
            job.finish()
    concerned = others if scenario.startswith("offsets") else others[:1]
    fits = inspect(scratch / "job.dprof")["ranks"][1:]
    return [(worst_error_ns(fit, host, first, drift) / 1e3, fit["bound_ns"] / 1e3)
            for fit, host in zip(fits, concerned)]


def show_straggler(scratch: Path) -> None:
    from cluster import Cluster
    from harness import BIN, WRAP, findings, report, run
    from planted_clocks import OFFSETS_NS

    steps = 200
    with Cluster(OFFSETS_NS[::3]) as cluster:
        run(*cluster.mpirun(scratch), WRAP, BIN / "train-mpi", "--steps", steps,
            "--bucket-kib", 16, "--late-rank", 1, "--late-ms", 2)
    found = findings(report(scratch / "train-mpi.dprof"), "straggler")
    seen = "; ".join(f"ranks {one['ranks']}, {one['gain_ns'] / steps / 1e6:.2f} ms a step"
                     for one in found) or "none"
    is_met = bool(found) and found[0]["ranks"] == [1]
    print(f"rank 1 late by 2 ms a step, 3 days off: found {seen}: {'met' if is_met else 'MISSED'}")


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.1f} us ({min(values):.1f} to {max(values):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=SOURCE / "build")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    # The test bed's modules read this when they are imported.
    os.environ["DPROF_BUILD"] = str(arguments.build.resolve())
    sys.path.insert(0, str(SOURCE / "tests" / "support"))
    if os.geteuid() != 0:
        print("skipped: making the hosts' namespaces needs root")
        return

    rounds, seconds = (1, 3) if arguments.quick else (10, 4)
    results: dict[str, list[tuple[float, float]]] = {scenario: [] for scenario in SCENARIOS}
    for _ in range(rounds):
        for scenario in SCENARIOS:
            with tempfile.TemporaryDirectory() as scratch:
                results[scenario] += measure(scenario, Path(scratch), seconds)
    for scenario, target in SCENARIOS.items():
        errors = [error for error, _ in results[scenario]]
        bounds = [bound for _, bound in results[scenario]]
        is_met = all(error <= min(bound, target or bound) for error, bound in results[scenario])
        goal = "within the bound" + (f" and {target} us" if target else "")
        print(f"{scenario}: error {spread(errors)}, bound {spread(bounds)}; "
              f"target {goal}: {'met' if is_met else 'MISSED'}")
    with tempfile.TemporaryDirectory() as scratch:
        show_straggler(Path(scratch))


if __name__ == "__main__":
    main()
