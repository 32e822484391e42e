#!/usr/bin/env python3
"""How long dprof holds a launcher after the job's last step, and in how much memory.

Each job is real, on two MPI ranks of this machine. The time runs from the first rank's exit to that
of mpirun. The memory is the most that dprof's processes hold together in that time: the wrappers,
the aggregator, and the closing report at its peak.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
# Steps, ranges in each, and the pause in each in µs.
JOBS = {
    "a million steps of 0.1 ms": (1_000_000, 0, 20),
    "a million steps without a pause": (1_000_000, 0, 0),
    "10,000 steps with 2,000 ranges each": (10_000, 2_000, 5_000),
}
REPORT = "dprof"


@dataclass
class Usage:
    together_mib: float = 0
    report_mib: float = 0
    report_cpu_seconds: float = 0


def note_usage(marker: str, usage: Usage) -> None:
    together_mib = 0.0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            name = (process / "comm").read_text().strip()
            if name.startswith("dprof") and marker.encode() in (process / "environ").read_bytes():
                key = "VmHWM" if name == REPORT else "VmRSS"
                status = (process / "status").read_text()
                mib = int(re.findall(rf"{key}:\s*(\d+)", status)[0]) / 1024
                together_mib += mib
                if name == REPORT:
                    ticks = (process / "stat").read_text().rsplit(")", 1)[1].split()[11:13]
                    usage.report_mib, usage.report_cpu_seconds = mib, sum(map(int, ticks)) / 100
    usage.together_mib = max(usage.together_mib, together_mib)


def measure(name: str, build: Path, scratch: Path, shape: tuple[int, int, int]) -> None:
    from harness import environment, mpirun

    ended, errors = scratch / "ended", scratch / "errors"
    usage = Usage()
    command = [*mpirun(2), build / "bin" / "dprof-wrap", "-o", scratch / "job.dprof", "sh", "-c",
               f'"$@" && date +%s.%N >> {ended}', "-", build / "tools" / "mpi-busy-steps", *shape]
    with errors.open("w") as file, subprocess.Popen(
            list(map(str, command)), env=environment(ENDING_RUN=scratch), stdin=subprocess.DEVNULL,
            stderr=file) as job:
        while job.poll() is None:
            if ended.exists():
                note_usage(f"ENDING_RUN={scratch}", usage)
            time.sleep(0.02)
    seconds = time.time() - float(ended.read_text().split()[0])
    text = errors.read_text()
    if job.returncode != 0 or "a step" not in text:
        raise SystemExit(f"{name}: the job or its report failed:\n{text}")
    mib = usage.together_mib
    coverage = "part of the run" if "Not the whole run" in text else "the whole run"
    print(f"{name}: {seconds:.1f} s, with {usage.report_cpu_seconds:.1f} s of CPU for the report "
          f"of {coverage}; {mib:.0f} MiB, of which the report {usage.report_mib:.0f}; "
          f"target under 3 s and 300 MiB: {'met' if seconds < 3 and mib < 300 else 'MISSED'}",
          flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=SOURCE / "build")
    parser.add_argument("--quick", action="store_true", help="a tenth of the steps")
    arguments = parser.parse_args()
    sys.path.insert(0, str(SOURCE / "tests" / "support"))
    for name, (steps, ranges, pause_us) in JOBS.items():
        with tempfile.TemporaryDirectory() as scratch:
            measure(name, arguments.build.resolve(), Path(scratch),
                    (steps // 10 if arguments.quick else steps, ranges, pause_us))


if __name__ == "__main__":
    main()
