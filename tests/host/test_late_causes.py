"""A late rank's finding says what its CPU was doing, end to end through dprof-wrap."""

import shutil
import sys
from pathlib import Path

import pytest
from harness import TOOLS, WRAP, built, findings, mpirun, report, run, stats

COLLECTING_JOB = """
import ctypes, gc, time
mpi = ctypes.CDLL("libmpi.so", ctypes.RTLD_GLOBAL)
everywhere = ctypes.CDLL(None)
world = ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_comm_world"))
gc.disable()
heap = [[] for _ in range(1_000_000)]
rank = ctypes.c_int()
everywhere.MPI_Init(None, None)
everywhere.MPI_Comm_rank(world, ctypes.byref(rank))
for step in range(7):
    everywhere.MPI_Barrier(world)
    time.sleep(0.005)
    until = time.monotonic() + 0.1
    while rank.value == 1 and step < 6 and time.monotonic() < until:
        gc.collect()
everywhere.MPI_Finalize()
"""


@pytest.fixture(scope="module")
def perf(tmp_path_factory):
    output = tmp_path_factory.mktemp("perf") / "run.dprof"
    run(WRAP, "-o", output, "--report", "false", "-s", "cpu", "sleep", "0.1")
    for absent in report(output)["quality"]["unavailable"]:
        if absent["source"] == "cpu_samples":
            pytest.skip(absent["reason"])


def trace(tmp_path, *command, around=()):
    output = tmp_path / "run.dprof"
    run(*mpirun(3), *around, WRAP, "-o", output, "--report", "false", *command)
    return output


def late_rank(cause):
    return built(TOOLS / "late_rank"), cause


def blame(output):
    found = findings(report(output), "straggler")
    assert (found[0]["ranks"], found[0]["cause"]) == ([1], "host"), found
    return found[0]["message"]


def test_a_busy_loop_is_named_with_its_function(tmp_path, perf):
    output = trace(tmp_path, "--sample", "process-tree", *late_rank("compute"))
    message = blame(output)
    assert "computing" in message and "in `planted_loop()`, called from `main`" in message
    samples = {row["Name"]: int(row["Total Samples"]) for row in stats(output, "cpu_sample_sum")}
    assert samples["main"] > samples["planted_loop()"] > samples["usual_work()"] > 0


def test_a_native_line_is_named_and_sample_needs_no_value(tmp_path, perf):
    output = trace(tmp_path, "--sample", *late_rank("compute"))
    where = findings(report(output), "straggler")[0]["where"]
    assert where["file"].endswith("late_rank.cpp") and where["function"] == "planted_loop()"
    lines = (Path(__file__).parent / "late_rank.cpp").read_text().splitlines()
    first = next(number for number, text in enumerate(lines) if " burn(" in text)
    assert first < where["line"] <= lines.index("}", first)


@pytest.mark.parametrize("kind, function", [
    ("signal", "in_handler"), ("stub", "through_stub"), ("vdso", "through_vdso"),
    ("epilogue", "through_epilogue")])
def test_stacks_are_unwound_through_frames_of_every_kind(tmp_path, perf, kind, function):
    output = tmp_path / "run.dprof"
    run(WRAP, "-o", output, "--report", "false", "-s", "cpu", TOOLS / "odd_frames", kind)
    shares = {row["Name"]: float(row["Total (%)"]) for row in stats(output, "cpu_sample_sum")}
    assert min(shares[function], shares["outermost"], shares["main"]) > 97


@pytest.mark.parametrize("options, words", [
    (["-t", "mpi,osrt"], "in `read`"),
    (["--cpuctxsw", "process-tree"], "in I/O"),
])
def test_a_slow_read_is_named(tmp_path, options, words):
    message = blame(trace(tmp_path, *options, *late_rank("read")))
    assert "in I/O" in message and words in message


def test_a_shared_core_is_named(tmp_path, perf):
    assert "descheduled" in blame(trace(tmp_path, "--sample", "process-tree", *late_rank("share")))


def test_a_python_collection_is_named_with_no_option(tmp_path):
    built(TOOLS / "late_rank")
    assert "garbage collection" in blame(trace(tmp_path, sys.executable, "-c", COLLECTING_JOB))


def test_without_perf_states_come_from_proc_and_samples_are_unavailable(tmp_path):
    output = trace(tmp_path, "-s", "cpu", *late_rank("read"), around=[TOOLS / "without_perf"])
    assert "in I/O" in blame(output)
    quality = report(output)["quality"]
    reasons = {absent["source"]: absent["reason"] for absent in quality["unavailable"]}
    assert "CAP_PERFMON" in reasons["cpu_samples"]
    assert quality["threads_polled"] >= 3


def test_samples_keep_to_the_clock_of_a_time_namespace(tmp_path, perf):
    shifted = ["unshare", "--time", "--monotonic", "5000", "--fork"]
    if not shutil.which("unshare") or run(*shifted, "true", status=None).returncode != 0:
        pytest.skip("a time namespace needs root and Linux 5.6")
    output = trace(tmp_path, "-s", "cpu", *late_rank("compute"), around=shifted)
    assert "planted_loop" in blame(output)


def test_os_calls_behave_as_usual_and_only_long_ones_are_recorded(tmp_path):
    output = tmp_path / "run.dprof"
    run(WRAP, "-o", output, "--report", "false", "-t", "osrt", "--osrt-threshold", "10000000",
        TOOLS / "blocking_calls", cwd=tmp_path)
    calls = {row["Name"]: row for row in stats(output, "osrt_sum")}
    assert int(calls["usleep"]["Min (ns)"]) >= 30_000_000
    assert all(int(row["Min (ns)"]) >= 10_000_000 for row in calls.values())
