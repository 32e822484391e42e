"""Stragglers, hangs and stalls of a real job on Gloo: live, afterwards and imported."""

import contextlib

import pytest
from harness import WRAP, findings, free_port, report, wait_until
from matrix import JOBS, STEPS, cpu_testbed
from wrapped import job

SCRIPT = JOBS / "gloo_faults.py"


def assert_loader_is_blamed(result):
    (straggler,) = findings(result, "straggler")
    assert (straggler["ranks"], straggler["cause"], straggler["reason"]) == ([1], "host", "input")
    assert straggler["step_gain_ns"] == pytest.approx(100e6, rel=0.25)
    assert result["collectives"]["matched"] >= STEPS and not result["blind_spots"]


def test_a_slow_loader_is_named(tmp_path):
    cpu_testbed().run_traced(tmp_path / "job", "gloo_faults", 2, "slow_loader")
    result = report(tmp_path / "job" / "run.dprof")
    assert_loader_is_blamed(result)
    assert result["collectives"]["unmatched"] == 0
    assert [(group["name"], group["ranks"]) for group in result["groups"]] == [
        ("default_pg", [0, 1])]


def test_a_slow_loader_is_named_in_torch_profiler_s_traces(tmp_path):
    cpu_testbed().run(tmp_path / "job", "gloo_faults", 2, "imported")
    assert_loader_is_blamed(report(*(tmp_path / "job").glob("rank*.json")))


def stop_once_announced(folder, fault, kind):
    """The finding in the run, which is ended as soon as one of that kind has been announced."""
    testbed, log = cpu_testbed(), folder / "log"
    shared = {**testbed.variables, "DEVICE": "cpu", "STEPS": "100", "WORLD_SIZE": "2",
              "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    with log.open("w") as errors, contextlib.ExitStack() as ranks:
        for rank in "01":
            ranks.enter_context(job(
                folder, WRAP, "-o", "run.dprof", "--report", "false", testbed.python, SCRIPT, fault,
                env={**shared, "RANK": rank}, stderr=errors))
        wait_until(lambda: f"{kind}: " in log.read_text(), f"a {kind} to be announced", 120)
        announced = log.read_text()
    result = report(folder / "run.dprof")
    assert kind == "hang" or ("hang: " not in announced and not findings(result, "hang"))
    (finding,) = findings(result, kind)
    return finding


def line_of(finding):
    return SCRIPT.read_text().splitlines()[finding["where"]["line"] - 1].strip()


def test_the_rank_that_adds_a_barrier_is_named_in_the_deadlock(tmp_path):
    hang = stop_once_announced(tmp_path, "deadlock", "hang")
    assert (hang["ranks"], line_of(hang)) == ([1], "dist.barrier()")
    assert "deadlock" in hang["message"]


def test_a_job_that_waits_in_no_operation_has_hung_too(tmp_path):
    hang = stop_once_announced(tmp_path, "empty_queue", "hang")
    assert (hang["ranks"], line_of(hang)) == ([0, 1], "queue.Queue().get()")
    assert hang["message"].startswith("No rank has finished an iteration")


def test_a_long_checkpoint_is_no_hang(tmp_path):
    stall = stop_once_announced(tmp_path, "checkpoint", "stall")
    assert (stall["ranks"], stall["reason"]) == ([1], "checkpoint")
