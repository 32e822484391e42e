#!/usr/bin/env python3
"""What the hardware counters cost a host, and what CPU sampling costs the wrapper.

Each figure is the CPU time of dprof-wrap around a command, less that of a wrapper that samples
nothing, measured in interleaved rounds.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

NOTHING = ["--nic-metrics", "false", "--gpu-metrics-devices", "none"]
IDLE = ["cat"]
BUSY = ["python3", "-c",
        "import select\nwhile not select.select([0], [], [], 0)[0]: sum(range(9999))"]
SETTLE_SECONDS = 2


class Case(NamedTuple):
    name: str
    options: list[str]
    command: list[str]
    target_pct: float | None
    variables: dict[str, str] = {}


def cpu_seconds(pid: int) -> float:
    """Of the wrapper and of its child that reads the counters."""
    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    for child in " ".join((task / "children").read_text() for task in tasks).split():
        if Path(f"/proc/{child}/comm").read_text().startswith("dprof-counters"):
            tasks += Path(f"/proc/{child}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def share_of_core(build: Path, scratch: Path, case: Case, seconds: float) -> float:
    """In percent. The command ends when its input closes."""
    words = [str(build / "bin" / "dprof-wrap"), "-o", str(scratch / "run"), "-f", "true",
             "--report", "false", *case.options, *case.command]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL,
                          env={**os.environ, **case.variables}) as wrapper:
        time.sleep(SETTLE_SECONDS)
        before = cpu_seconds(wrapper.pid)
        time.sleep(seconds)
        return 100 * (cpu_seconds(wrapper.pid) - before) / seconds


def simulated_gpus(build: Path, scratch: Path) -> dict[str, str]:
    """The tests' NVML, whose calls are slower than a driver's: the pacing must bound their cost."""
    lines = ["gpus 8"]
    for gpu in range(8):
        lines += [f"gpu{gpu}.{key} 1" for key in ("busy", "clock1", "gpm", "gpm2", "gpm21")]
        lines += [f"gpu{gpu}.{key}.{link} 1" for key in ("state", "field138") for link in range(4)]
    (scratch / "hardware").write_text("\n".join(lines))
    return {"FAKE_HARDWARE": str(scratch / "hardware"),
            "LD_LIBRARY_PATH": str(build / "tools" / "fake_nvml")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    rounds, seconds = (1, 3) if arguments.quick else (5, 6)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        cases = [Case("this host's counters", [], IDLE, 1),
                 Case("--sample, one busy thread", [*NOTHING, "-s", "cpu"], BUSY, None)]
        if (build / "tools" / "fake_nvml").exists():
            cases.append(Case("with 8 simulated GPUs", [], IDLE, 1, simulated_gpus(build, scratch)))
        added: list[list[float]] = [[] for _ in cases]
        for _ in range(rounds):
            base = share_of_core(build, scratch, Case("", NOTHING, IDLE, None), seconds)
            for case, figures in zip(cases, added):
                figures.append(share_of_core(build, scratch, case, seconds) - base)
    for case, figures in zip(cases, added):
        median = statistics.median(figures)
        verdict = "no target" if case.target_pct is None else (
            f"target under {case.target_pct}%: {'met' if median < case.target_pct else 'MISSED'}")
        print(f"{case.name}: {median:.2f}% of a core "
              f"({min(figures):.2f} to {max(figures):.2f}); {verdict}")


if __name__ == "__main__":
    main()
