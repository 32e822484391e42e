"""On a GPU: memory figures equal PyTorch's own, and a leak and an out-of-memory error are named."""

import pytest
from harness import findings, report
from matrix import JOBS
from wrapped import wrap

JOB = JOBS / "memory.py"
STEPS = 24


def line_of(fault):
    return next(number for number, text in enumerate(JOB.read_text().splitlines(), 1)
                if text.endswith(f"# {fault}"))


def record(gpu, folder, fault, ranks=1):
    results = gpu.run_traced(folder / "job", "memory", ranks, fault, STEPS=STEPS)
    return results, report(folder / "job" / "run.dprof")


def test_the_peaks_are_pytorch_s_though_the_job_resets_them(gpu, tmp_path):
    (own,), result = record(gpu, tmp_path, "resets")
    (rank,) = result["memory"]["ranks"]
    assert (rank["peak_bytes"], rank["reserved_bytes"]) == (max(own["peaks"]), own["reserved"])
    assert [each["ranks"][0]["memory"]["peak_bytes"]
            for each in result["iterations"]] == own["peaks"]
    assert rank["peak_at"]["phase"] == "backward" and rank["peak_at"]["operator"]
    assert findings(result, "memory_growth") == []


def test_the_rank_that_leaks_is_named(gpu, tmp_path):
    own, result = record(gpu, tmp_path, "leak", ranks=2)
    assert [each["ranks"] for each in findings(result, "memory_growth")] == [[1]]
    ranks = result["memory"]["ranks"]
    assert [rank["peak_bytes"] for rank in ranks] == [each["peaks"][-1] for each in own]
    assert ranks[1]["growth"]["bytes_per_step"] == pytest.approx(4 << 20, rel=0.05)
    assert ranks[1]["capacity_bytes"] == pytest.approx(1 << 30, rel=0.001)


def test_a_caught_error_is_no_finding(gpu, tmp_path):
    _, result = record(gpu, tmp_path, "caught")
    assert [(each["outcome"], each["line"]) for each in result["memory"]["errors"]] == [
        ("caught", line_of("caught"))]
    assert findings(result, "out_of_memory") == []


@pytest.mark.parametrize("fault", ["fatal", "in_backward", "in_engine"])
def test_a_fatal_error_is_named_with_its_line_and_holders(gpu, tmp_path, fault):
    ended = wrap(tmp_path, gpu.python, JOB, fault, status=1, env={
        **gpu.variables, "DEVICE": "cuda", "STEPS": str(STEPS), "RANK": "0", "WORLD_SIZE": "1"})
    assert "OutOfMemoryError" in ended.stderr
    result = report(tmp_path / "run.dprof")
    finding = result["findings"][0]
    assert (finding["kind"], finding["cause"]) == ("out_of_memory", "fatal")
    assert (finding["where"]["file"], finding["where"]["line"]) == (str(JOB), line_of(fault))
    held = result["memory"]["errors"][0]["holders"]
    assert held["parameters"] == 8 * 4 * (2 * 128 * 512 + 512 + 128)
    assert held["optimizer_state"] == 2 * held["parameters"]
