"""`dprof diff`."""

import json

import pytest
from foreign_traces import event, kernel, write_job, write_kineto
from harness import dprof


@pytest.fixture
def runs(tmp_path):
    """The second is longer, and its matrix product takes 500 us instead of 400."""
    return write_job(tmp_path / "a", steps=5), write_job(tmp_path / "b", steps=9, gemm_us=500)


def diff(*arguments):
    return json.loads(dprof("diff", *arguments, "--format", "json").stdout)


def test_runs_of_different_lengths_are_compared_step_for_step(runs):
    result = diff(*runs)
    assert result["step_ns"] == {"a": 1_000_000, "b": 1_100_000, "change_pct": 10}
    assert result["figures"]["overlap_pct"] == {"a": 50, "b": 50, "change_pct": 0}
    assert result["kernels"][0] == {"name": "gemm",
                                    "time_ns": {"a": 400_000, "b": 500_000, "change_pct": 25},
                                    "count": {"a": 1, "b": 1, "change_pct": 0}}
    [collective] = result["collectives"]
    assert (collective["function"], collective["count"]["b"]) == ("AllReduce", 1)


def test_the_text_opens_with_the_step_and_names_the_kernel(runs):
    text = dprof("diff", *runs).stdout
    assert text.startswith("B's median step is 10.0% longer than A's")
    assert "gemm" in text and "+25.0%" in text and "\x1b" not in text


def test_only_a_slowdown_past_the_limit_fails(runs):
    a, b = runs
    assert "--fail-above 9.5" in dprof("diff", a, b, "--fail-above", "9.5", status=1).stderr
    dprof("diff", a, b, "--fail-above", "10")
    dprof("diff", b, a, "--fail-above", "0")
    for wrong in ("-1", "nan", "fast"):
        dprof("diff", a, b, f"--fail-above={wrong}", status=2)


def test_runs_without_iterations_are_compared_whole(tmp_path):
    result = diff(write_kineto(tmp_path / "a.json", [kernel("old", 1, 100)]),
                  write_kineto(tmp_path / "b.json", [kernel("new", 1, 50)]))
    assert (result["per"], result["step_ns"]["change_pct"]) == ("run", -50)
    assert [(k["name"], k["time_ns"]["a"], k["time_ns"]["b"]) for k in result["kernels"]] == [
        ("old", 100_000, 0), ("new", 0, 50_000)]


def test_a_gate_does_not_pass_on_a_run_that_cannot_be_timed(runs, tmp_path):
    untimed = write_kineto(tmp_path / "cpu.json", [event("cpu_op", "aten::add", 1, 1)])
    done = dprof("diff", runs[0], untimed, "--fail-above", "5", status=1)
    assert "nothing to time" in done.stderr
