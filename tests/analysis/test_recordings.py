"""The analysis of published and recorded traces, against figures computed apart from dprof."""

import gzip
import json
import re

import pytest

from harness import outside_trace, report

WHOLE_JOBS = {"ddp-healthy": 16, "ddp-late-host": 16, "ddp-slow-gpu": 16, "pipeline-late-host": 48,
              "dlrm-8rank": 8, "nsys-2gpu": 33}


def offsets(result):
    return [clock["offset_ns"] for clock in result["clocks"]]


def total(result, figure):
    return sum(row["totals"][figure] for row in result["ranks"])


def skewed_copy(name, folder, skews_us):
    for path, skew_us in zip(sorted(outside_trace(name).iterdir()), skews_us):
        text = re.sub(r'("ts": ?)(\d+)', lambda ts: f"{ts[1]}{int(ts[2]) + skew_us}",
                      gzip.decompress(path.read_bytes()).decode())
        (folder / path.stem).write_text(text)
    return folder


@pytest.mark.parametrize("name", WHOLE_JOBS)
def test_a_whole_job_matches_fully_on_unmoved_clocks(name):
    result = report(outside_trace(name))
    assert result["collectives"] == {"matched": WHOLE_JOBS[name], "partial": 0, "unmatched": 0}
    assert set(offsets(result)) == {0}
    expected = json.loads((outside_trace("expected") / f"{name}.json").read_text())
    for row, truth in zip(result["ranks"], expected, strict=True):
        assert truth["totals"].items() <= row["totals"].items()
    for row in (row for iteration in result["iterations"] for row in iteration["ranks"]):
        assert row["comm_ns"] == row["wait_ns"] + row["transfer_ns"]
        assert min(row["wait_ns"], row["idle_ns"]) >= 0


@pytest.mark.parametrize("name", ["ddp-slow-gpu", "pipeline-late-host", "dlrm-8rank"])
def test_skewed_clocks_are_recovered_within_their_bounds(name, tmp_path):
    skews_us = [0, 730_000, -2_400_000, 310_000, 5_000_000, -90_000, 0, 1_234_567]
    result = report(skewed_copy(name, tmp_path, skews_us))
    assert result["collectives"] == {"matched": WHOLE_JOBS[name], "partial": 0, "unmatched": 0}
    for clock, skew_us in zip(result["clocks"], skews_us):
        assert abs(clock["offset_ns"] - 1000 * skew_us) <= clock["bound_ns"]


def test_most_of_a_recommendation_models_communication_is_waiting():
    result = report(outside_trace("dlrm-8rank"))
    assert round(100 * total(result, "wait_ns") / total(result, "comm_ns"), 1) == 96.5


@pytest.mark.parametrize("skew_us", [0, 3_000_000])
def test_missing_events_do_not_shift_the_matches(skew_us, tmp_path):
    result = report(skewed_copy("events-missing", tmp_path, [0, skew_us]))
    assert result["collectives"] == {"matched": 0, "partial": 5, "unmatched": 10}
    assert abs(offsets(result)[1] - 1000 * skew_us) < 200_000
    # Rank 0's kernels number 0, 3, 5, 6 and 7 have no partner.
    assert result["ranks"][0]["totals"]["unmatched_comm_ns"] == 179_391_000


def test_windows_follow_the_gpu_when_the_host_runs_ahead():
    result = report(outside_trace("launches-missing"), "--iterations", "1-4")
    assert all(212e6 < step["duration_ns"] < 217.5e6 for step in result["iterations"])
