"""`dprof diff`."""

import json

import pytest
from foreign_traces import ALL_REDUCE, collective, event, kernel, write_job, write_kineto
from harness import dprof, report
from timed_steps_trace import write_steps

METRICS = ["median", "mean", "p95"]
EVEN = [10] * 20


def gate(a, b, *options, status):
    return dprof("diff", a, b, "--fail-above", 3, *options, status=status)


@pytest.fixture
def even(tmp_path):
    return write_steps(tmp_path / "even", EVEN)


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
    assert result["kernels"][0] == {"name": "gemm", "operator": "aten::mm",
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


@pytest.mark.parametrize("metric, key", zip(METRICS, ["step_ns", "mean_step_ns", "p95_step_ns"]))
def test_each_metric_is_that_of_the_report(even, tmp_path, metric, key):
    uneven = write_steps(tmp_path / "b", [900, *[10, 10.1, 10.3, 11] * 5, 500, 10])
    result = diff(even, uneven, "--metric", metric)
    assert (result["metric"], result["step_ns"]["b"]) == (metric, report(uneven)["steady"][key])
    assert f"B's {metric} step" in dprof("diff", even, uneven, "--metric", metric).stdout


def test_an_unknown_metric_is_refused(even):
    assert "median, mean, p95" in dprof("diff", even, even, "--metric", "max", status=2).stderr


@pytest.mark.parametrize("metric", METRICS)
def test_warm_up_and_evaluations_neither_fail_a_gate_nor_hide_a_slowdown(even, tmp_path, metric):
    def with_extras(step_ms):
        return write_steps(tmp_path / str(step_ms),
                           [6000, 400, *[step_ms] * 6, 900, *[step_ms] * 6, 900, step_ms])
    assert gate(even, with_extras(10), "--metric", metric, status=0).stderr == ""
    gate(with_extras(10), with_extras(10.5), "--metric", metric, status=1)
    gate(with_extras(10), write_steps(tmp_path / "b", [10.5] * 9), "--metric", metric, status=1)


def test_the_tables_hold_steady_steps_alone(even, tmp_path):
    result = diff(even, write_steps(tmp_path / "b", [6000, *[10] * 5, 900, *[10] * 5]))
    assert {name: counts["b"] for name, counts in result["classes"].items()} == {
        "steady": 10, "warmup": 1, "slow": 1, "partial": 0}
    assert result["figures"]["compute_ns"]["change_pct"] == 0
    assert [each["time_ns"]["change_pct"] for each in result["kernels"]] == [0, 0]
    assert [(each["bytes"], each["count"]["b"]) for each in result["collectives"]] == [(4000, 1)]


def test_chosen_iterations_are_compared_although_none_is_steady(tmp_path):
    a, b = (write_steps(tmp_path / str(first), [first, *EVEN]) for first in (200, 300))
    assert diff(a, b, "--iterations", 0)["step_ns"]["change_pct"] == pytest.approx(50, abs=0.1)
    assert "has no steady step" in gate(a, b, "--iterations", 0, status=1).stderr


def test_new_slow_steps_are_named_and_count_in_the_mean_and_p95_if_they_recur(even, tmp_path):
    stalling = write_steps(tmp_path / "b", [10, 10, 10, 60] * 5)
    text = " ".join(gate(even, stalling, status=0).stdout.split())
    assert "New slow steps B has 5 of 60.0 ms, in iterations 3,7,11,15,19, where A has none" in text
    for metric, step_ms in [("mean", 22.5), ("p95", 60)]:
        result = json.loads(gate(even, stalling, "--metric", metric, "--format=json",
                                 status=1).stdout)
        assert result["step_ns"]["b"] == pytest.approx(step_ms * 1e6, rel=0.001)
        assert result["slow_steps"]["are_new"] and result["slow_steps"]["are_counted"]
        gate(stalling, even, "--metric", metric, status=0)


def test_a_checkpoint_of_both_runs_counts_only_if_it_got_longer(tmp_path):
    def checkpointing(name, checkpoint_ms, more_steps=0):
        return write_steps(tmp_path / name, [*[10] * 9, checkpoint_ms] * 5 + [10] * more_steps)
    usual = checkpointing("a", 200, more_steps=9)
    assert "New slow" not in gate(usual, checkpointing("b", 200), "--metric=mean", status=0).stdout
    assert "New slow" in gate(usual, checkpointing("c", 500), "--metric=mean", status=1).stdout


@pytest.mark.parametrize("metric", METRICS)
def test_noise_is_named_but_lets_no_slowdown_pass(tmp_path, metric):
    def uneven(name, factor):
        return write_steps(tmp_path / name, [factor * (8 + 7 * i % 20 / 5) for i in range(20)])
    usual = uneven("a", 1)
    a_little = dprof("diff", usual, uneven("b", 1.01), "--metric", metric, "--fail-above", 0.5,
                     status=1)
    assert "within the noise" in a_little.stderr and "within the noise" in a_little.stdout
    assert "the noise" not in gate(usual, uneven("c", 1.3), "--metric", metric, status=1).stderr


@pytest.mark.parametrize("recorded_steps", [0, 8])
def test_a_run_that_lost_its_gpu_records_fails_however_fast(even, tmp_path, recorded_steps):
    lossy = write_steps(tmp_path / "b", [5] * 20, recorded_steps=recorded_steps)
    done = gate(even, lossy, status=1)
    assert done.stdout.startswith("B lacks GPU records") and "fails --fail-above" in done.stderr
    gate(lossy, lossy, status=1)
    [problem] = diff(even, lossy)["problems"]
    assert (problem["run"], problem["fails_gate"]) == ("b", True)


def test_a_fault_of_the_baseline_gets_a_warning(even, tmp_path):
    lossy = write_steps(tmp_path / "a", EVEN, recorded_steps=8)
    assert f"warning: {lossy} lacks GPU records" in gate(lossy, even, status=0).stderr


def test_a_missing_rank_fails_only_if_the_baseline_has_it(even, tmp_path):
    alone = write_steps(tmp_path / "b", EVEN, ranks=[0])
    assert "Rank 1 has no trace" in gate(even, alone, status=1).stderr
    assert "warning" in gate(alone, alone, status=0).stderr


def test_a_run_that_has_no_iterations_is_not_held_against_one_that_has(even, tmp_path):
    short = write_kineto(tmp_path / "b.json", [kernel("gemm", 1, 100)])
    assert "has no iterations" in gate(even, short, status=1).stderr
    gate(even, short, "--iteration", "none", status=0)


def test_sizes_that_would_read_alike_are_given_in_bytes(tmp_path):
    trace = write_kineto(tmp_path / "a.json", [
        kernel(ALL_REDUCE, 1000 * n, 200, **collective("allreduce", [0], elements=2**20 + n))
        for n in (1, 2)])
    text = dprof("diff", trace, trace).stdout
    assert "AllReduce 4,194,308 B" in text and "AllReduce 4,194,312 B" in text
