"""GPU memory in the report, from imported traces whose readings are known."""

import random

import pytest
from exported import exported
from harness import dprof, findings, report
from memory_trace import GPU_BYTES, MIB, STEP_US, reading, write_memory_job


def noise(seed):
    return random.Random(seed).uniform(0, 100)


def test_each_rank_has_its_figures_in_each_iteration(tmp_path):
    job = write_memory_job(tmp_path / "job", [100, 110, 105], [100, 100, 100])
    result = report(job)
    assert [each["ranks"][0]["memory"] for each in result["iterations"]] == [
        {"allocated_bytes": mib * MIB, "peak_bytes": (mib + 200) * MIB,
         "reserved_bytes": (mib + 208) * MIB} for mib in (100, 110, 105)]
    first = result["memory"]["ranks"][0]
    assert (first["peak_bytes"], first["peak_at"]["iteration"]) == (310 * MIB, 1)
    assert first["peak_at"]["phase"] is None and result["memory"]["uneven_ranks"] == []
    assert exported(job)("SELECT allocated_bytes, peak_bytes FROM rank_iterations WHERE rank = 0 "
                         "AND iteration = 1") == [(110 * MIB, 310 * MIB)]


def test_a_rank_that_holds_more_is_named(tmp_path):
    job = write_memory_job(tmp_path / "job", 3 * [100], 3 * [100], 3 * [900])
    assert report(job)["memory"]["uneven_ranks"] == [2]
    assert "Uneven: rank 2 is well above" in " ".join(dprof("report", job).stdout.split())
    assert [each["rank"] for each in report(job, "--ranks", 1)["memory"]["ranks"]] == [1]


@pytest.mark.parametrize("steps, kept", [
    (20, lambda step: 100 + 4 * step),
    (300, lambda step: 100 + 4 * step + noise(step)),
    (400, lambda step: 100 + 100 * (step // 25)),
    (300, lambda step: 100 + 4 * max(0, step - 100)),
    (300, lambda step: 100 + 4 * step + 10 * (step % 10)),
], ids=["even", "noisy", "at each evaluation", "from a later step", "under a sawtooth"])
def test_a_leak_is_named_with_when_it_runs_out(tmp_path, steps, kept):
    course = [kept(step) for step in range(steps)]
    result = report(write_memory_job(tmp_path / "job", steps * [100], course))
    (leak,) = findings(result, "memory_growth")
    growth = result["memory"]["ranks"][1]["growth"]
    assert leak["ranks"] == [1] and f"another {growth['steps_left']:,} steps" in leak["message"]
    assert growth["bytes_per_step"] == pytest.approx(4 * MIB, rel=0.15)
    assert growth["steps_left"] == pytest.approx((GPU_BYTES / MIB - 200 - max(course)) / 4, rel=0.2)


SOUND = {
    "warm-up": lambda step, steps: 100 + 50 * min(step, steps // 2),
    "a cache that fills": lambda step, steps: 1000 - 900 * 0.5 ** (12 * step / steps),
    "one leap": lambda step, steps: 100 + 500 * (step > 0.8 * steps),
    "short teeth": lambda step, steps: 100 + 20 * (step % 7),
    "long teeth": lambda step, steps: 100 + 5 * (step % (steps // 2 + 1)),
    "noise": lambda step, steps: 100 + noise(steps * 1000 + step),
    "a list of losses": lambda step, steps: 100 + step / 2048,
}


@pytest.mark.parametrize("steps", [16, 23, 50, 333])
def test_memory_that_does_not_leak_is_not_named(tmp_path, steps):
    result = report(write_memory_job(
        tmp_path / "job", *[[kept(step, steps) for step in range(steps)]
                            for kept in SOUND.values()]))
    assert [name for name, rank in zip(SOUND, result["memory"]["ranks"]) if rank["growth"]] == []
    assert findings(result, "memory_growth") == []


def test_an_error_that_nothing_follows_is_not_called_fatal_without_an_ending(tmp_path):
    error = reading(3 * STEP_US + 2000, 8000 * MIB, "[OutOfMemory]", Bytes=500 * MIB)
    result = report(write_memory_job(tmp_path / "job", 3 * [100], last_events=[error]))
    (finding,) = findings(result, "out_of_memory")
    assert finding["cause"] == "unresolved" and "asked for 500 MiB" in finding["message"]
    assert result["memory"]["errors"][0]["holders"] is None
