"""Small programs to put under dprof-wrap, and what a run directory holds of them."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from harness import TOOLS, WRAP, environment, run

PRELUDE = f"""
import ctypes, os, signal, sys, time
nvtx = ctypes.CDLL({str(TOOLS / "libnvtx_caller.so")!r})
def work(name, seconds=0.0):
    nvtx.push(name.encode())
    time.sleep(seconds)
    nvtx.pop()
def steps_until(path, seconds=0.01):
    step = 0
    while not os.path.exists(path):
        work(f"step {{step}}", seconds)
        step += 1
"""


def python(code):
    """A command that runs `code`, in which `work(name)` records an NVTX range."""
    return [sys.executable, "-c", PRELUDE + code]


def wrap(folder, *words, **options):
    """Runs dprof-wrap in `folder`, recording into run.dprof there, without the report."""
    return run(WRAP, "-o", "run.dprof", "--report", "false", *words, cwd=folder, **options)


@contextlib.contextmanager
def job(folder, *command, **options):
    """Starts a command in a process group of its own, which does not outlast the block."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               "env": environment(), "start_new_session": True, **options}
    with subprocess.Popen([str(word) for word in command], cwd=folder, text=True,
                          **options) as process:
        # So that a test that reads its output fails rather than hangs.
        watchdog = threading.Timer(180, os.killpg, [process.pid, signal.SIGKILL])
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            if process.poll() is None:
                # A launcher needs a moment to take its ranks along.
                os.killpg(process.pid, signal.SIGTERM)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(10)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def processes(run_directory, role="rank"):
    """The stored rows of each process in that role, by rank. Empty while there is no run yet."""
    lines = run(TOOLS / "run-rows", run_directory, status=None).stdout.splitlines()
    return [process for process in map(json.loads, lines) if process["role"] == role]


def ranges(process):
    ordered = sorted(process["ranges"], key=lambda row: row["start"])
    return [row["name"] for row in ordered if row["kind"] == "nvtx"]


def levels(process):
    return [change["level"] for change in process["captures"]]


def living_in(folder):
    """The pids and names of the processes that were started in `folder`."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "cwd").resolve(strict=True) == folder.resolve():
                found[int(entry.name)] = (entry / "cmdline").read_text().split("\0")[0]
    return found
