"""Runs of the examples recorded on an H200, whose ranks shared it, analysed without a GPU.

The host's name and the GPU's identifiers were replaced. `train` ran ten steps of four layers.
"""

import pytest
from harness import FIXTURES, findings, report, stats

RECORDED = FIXTURES / "gpu"


@pytest.mark.parametrize("name, ranks, iterations, matched", [
    ("overlap", 2, 10, 42), ("no-overlap", 2, 10, 42), ("graph", 2, 10, 12),
    ("pytorch-ddp", 4, 6, 26), ("pytorch-fsdp", 2, 6, 48), ("pytorch-pipeline", 3, 6, 30)])
def test_a_healthy_job_is_matched_whole_and_blames_nobody(name, ranks, iterations, matched):
    result = report(RECORDED / name)
    assert [(row["rank"], row["device"], row["complete"]) for row in result["ranks"]] == [
        (rank, 0, True) for rank in range(ranks)]
    assert len(result["iterations"]) == iterations
    assert result["collectives"] == {"matched": matched, "partial": 0, "unmatched": 0}
    assert result["quality"]["lost_events"] == 0
    assert findings(result, "straggler") == findings(result, "hang") == []


def test_turning_overlap_off_shows():
    on, off = ([row["totals"]["overlap_pct"] for row in report(RECORDED / name)["ranks"]]
               for name in ("overlap", "no-overlap"))
    assert min(on) > 40 and max(off) == 0


def test_kernel_counts_are_those_that_nsys_gave_for_the_same_program():
    counts = [int(row["Instances"]) for row in stats(RECORDED / "overlap", "cuda_gpu_kern_sum")]
    assert sorted(counts) == [20, 60, 80, 80, 80, 80]


def test_ten_replays_of_a_graph_are_ten_collectives():
    operations = report(RECORDED / "graph")["operations"]
    (row,) = [row for row in operations if row["function"] == "AllReduce"]
    assert (row["count"], row["bytes"]) == (10, 1 << 20)


@pytest.mark.parametrize("name, kind, rank, cause, words", [
    ("late-host", "straggler", 2, "host", "load_batch"),
    ("slow-gpu", "straggler", 1, "gpu", "layer_forward"),
    ("stuck", "hang", 2, None, "load_batch")])
def test_the_planted_fault_comes_first(name, kind, rank, cause, words):
    first = report(RECORDED / name)["findings"][0]
    assert (first["kind"], first["ranks"], first["cause"]) == (kind, [rank], cause)
    assert words in first["message"]
