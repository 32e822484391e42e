#!/usr/bin/env python3
"""dprof serve under 1,024 senders that replay a real job's chunks, against bare ZeroMQ-to-file.

Both use CURVE on loopback, in interleaved rounds. The senders share the machine's cores, so the
receiver's own CPU time is given too.
"""

import argparse
import json
import os
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parents[2]


class Round(NamedTuple):
    mb_per_s: float
    mb_per_cpu_s: float
    peak_mb: float
    lost_events: int
    chunk_bytes: float


def record_job(run: Path) -> None:
    import harness

    harness.run(*harness.mpirun(2), harness.WRAP, "-o", run, "--report", "false",
                harness.BIN / "train-mpi", "--steps", 1000, "--bucket-kib", 4, "--load-ms", 0)


def tail_lost_ms(scratch: Path) -> float:
    """How much of its end a job loses when all of its processes are killed at once."""
    from live_jobs import Job, stored_ranges

    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        with Job(Path(folder), ranks=1, per_tick=1) as job:
            start = time.monotonic()
            job.advance(random.randrange(80, 120))
            ms_per_range = 1e3 * (time.monotonic() - start) / job.produced()[0]
        return float(job.produced()[0] - stored_ranges(f"{folder}/job.dprof")) * float(ms_per_range)


def replay(build: Path, recorded: Path, mode: str, senders: int, bytes_each: int) -> Round:
    with tempfile.TemporaryDirectory(dir=recorded.parent) as scratch:
        key = Path(scratch) / "key"
        sink: list[str | Path] = [build / "bin" / "dprof", "serve", "--listen", "127.0.0.1:0",
                                  "-o", scratch, "--key-file", key]
        if mode == "bare":
            sink = [build / "tools" / "bare_sink", key, Path(scratch) / "frames"]
        with subprocess.Popen(sink, stderr=subprocess.PIPE, text=True) as receiver:
            try:
                assert receiver.stderr
                address = re.findall(r"listening on (\S+);", receiver.stderr.readline())[0]
                sent = json.loads(subprocess.check_output(
                    [build / "tools" / "replay_chunks", mode, address, key, recorded,
                     str(senders), str(bytes_each), scratch]))
                status = Path(f"/proc/{receiver.pid}/status").read_text()
                times = Path(f"/proc/{receiver.pid}/stat").read_text().split()[13:15]
            finally:
                receiver.kill()
    megabytes = sent["bytes"] / 1e6
    return Round(megabytes / (sent["ns"] / 1e9),
                 megabytes / (max(sum(map(int, times)), 1) / os.sysconf("SC_CLK_TCK")),
                 int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6,
                 sent["events"] - sent["stored_events"], sent["bytes"] / sent["chunks"])


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.0f} ({min(values):.0f} to {max(values):.0f})"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=SOURCE / "build")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    # The tests' modules read this when they are imported.
    os.environ["DPROF_BUILD"] = str(build)
    sys.path.insert(0, str(SOURCE / "tests" / "support"))
    random.seed(1)
    rounds, senders, bytes_each = (2, 32, 1 << 17) if arguments.quick else (5, 1024, 1 << 19)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with tempfile.TemporaryDirectory() as scratch:
        recorded = Path(scratch) / "recorded.dprof"
        record_job(recorded)
        pairs = [(replay(build, recorded, "bare", senders, bytes_each),
                  replay(build, recorded, "windowed", senders, bytes_each)) for _ in range(rounds)]
        wrappers = replay(build, recorded, "wrappers", senders, bytes_each // 4)
        tails = [tail_lost_ms(Path(scratch)) for _ in range(rounds)]

    print(f"{senders} senders, {bytes_each >> 10} KiB each, in chunks of "
          f"{wrappers.chunk_bytes / 1024:.1f} KiB; {rounds} rounds")
    for name, side in zip(("bare ZeroMQ", "dprof serve"), zip(*pairs)):
        print(f"{name}: {spread([one.mb_per_s for one in side])} MB/s, "
              f"{spread([one.mb_per_cpu_s for one in side])} MB per CPU second, "
              f"peak memory {spread([one.peak_mb for one in side])} MB")
    shares = [100 * ours.mb_per_s / bare.mb_per_s for bare, ours in pairs]
    print(f"throughput: {spread(shares)} % of bare; target at least 70: "
          f"{verdict(statistics.median(shares) >= 70)}")
    for name, runs in (("replayed", [ours for _, ours in pairs]), ("real senders", [wrappers])):
        lost = sum(one.lost_events for one in runs)
        peak = max(one.peak_mb for one in runs)
        print(f"{name}: {lost} events lost, peak memory {peak:.0f} MB; "
              f"target none and under 512: {verdict(lost == 0 and peak < 512)}")
    print(f"tail lost when a whole job is killed: {spread(tails)} ms; target at most 500: "
          f"{verdict(max(tails) <= 500)}")


if __name__ == "__main__":
    main()
