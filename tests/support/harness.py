"""Runs dprof's programs as a user would. Every end-to-end test imports this."""

import csv
import io
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DPROF_BUILD", SOURCE / "build")).resolve()
BIN = BUILD / "bin"
TOOLS = BUILD / "tools"
FIXTURES = SOURCE / "tests" / "fixtures"
DPROF = BIN / "dprof"
WRAP = BIN / "dprof-wrap"

# Recordings that other people published. They are not part of the project.
OUTSIDE_TRACES = Path(os.environ.get("DPROF_TRACES", SOURCE.parent / "shared" / "traces"))

# Lets many ranks share few cores, as any user, with all traffic on loopback.
MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


def environment(**extra):
    return {**os.environ, **MPI_ENVIRONMENT, **{k: str(v) for k, v in extra.items()}}


def run(*command, status=0, env=None, timeout=180, **options):
    """Runs a command and asserts its exit status, unless `status` is None."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, errors="replace",
        env=env or environment(), timeout=timeout, **options)
    assert status is None or done.returncode == status, f"{done.stdout}\n{done.stderr}"
    return done


def dprof(*arguments, **options):
    return run(DPROF, *arguments, **options)


def report(*arguments, **options):
    """The JSON report, read strictly: NaN and Infinity are errors."""
    text = dprof("report", "--format", "json", *arguments, **options).stdout
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} in the report"))


def stats(path, name):
    """The rows of one `dprof stats` report, as dictionaries of texts."""
    text = dprof("stats", path, "--report", name, "--format", "csv").stdout
    return list(csv.DictReader(io.StringIO(text)))


def findings(result, kind):
    return [finding for finding in result["findings"] if finding["kind"] == kind]


def mpirun(ranks):
    """The start of a command line that launches `ranks` ranks on this machine."""
    if not shutil.which("mpirun"):
        pytest.skip("mpirun is not installed")
    return ["mpirun", "--oversubscribe", "--bind-to", "none", "-np", str(ranks)]


def built(path):
    """`path`, or a skip if this build left it out for want of CUDA or MPI."""
    if not path.exists():
        pytest.skip(f"{path.name} was not built")
    return path


def outside_trace(name):
    if not (OUTSIDE_TRACES / name).exists():
        pytest.skip(f"the outside trace {name} is absent; DPROF_TRACES names their folder")
    return OUTSIDE_TRACES / name


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, what, seconds=60):
    """Polls until `condition` gives a true value, and returns that value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return value
