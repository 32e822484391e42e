"""Whole jobs on a real GPU, from dprof-wrap to the report."""

import collections
import sqlite3

import pytest
from gpu_host import PROGRAMS, nccl_environment, nccl_ranks, needs_gpu, nsys, torchrun
from harness import BIN, SOURCE, WRAP, built, findings, report, run, stats, wait_until
from wrapped import job

pytestmark = needs_gpu

# MPI's broadcast of the communicator's id, and its barrier.
SETUP_COLLECTIVES = 2
LAYERS = 4


def wrap(output, *options):
    return [WRAP, "-o", output, "--report", "false", *options]


def train(output, ranks, *switches):
    run(*nccl_ranks(ranks), *wrap(output), built(BIN / "train"), *switches, env=nccl_environment())
    return complete_report(output, ranks)


def complete_report(output, ranks):
    result = report(output)
    assert [(row["rank"], row["complete"]) for row in result["ranks"]] == [
        (rank, True) for rank in range(ranks)]
    assert result["collectives"]["matched"] > 0
    assert result["collectives"]["partial"] == result["collectives"]["unmatched"] == 0
    assert result["quality"]["lost_events"] == 0
    return result


def test_sixteen_ranks_are_matched_with_nothing_lost(tmp_path):
    result = train(tmp_path / "run.dprof", 16, "--steps", 3)
    assert result["collectives"]["matched"] == 3 * LAYERS + SETUP_COLLECTIVES
    assert len(result["iterations"]) == 3


def test_turning_overlap_off_shows(tmp_path):
    on, off = (train(tmp_path / f"{name}.dprof", 2, *switches)
               for name, switches in [("on", []), ("off", ["--no-overlap"])])
    assert all(row["totals"]["overlap_pct"] > 5 for row in on["ranks"])
    assert all(row["totals"]["overlap_pct"] < 1 for row in off["ranks"])


def test_a_graph_replayed_ten_times_gives_ten_matched_collectives(tmp_path):
    result = train(tmp_path / "run.dprof", 2, "--graph", "--layers", 1, "--steps", 10)
    (all_reduce,) = [row for row in result["operations"] if row["function"] == "AllReduce"]
    assert all_reduce["count"] == 10


def test_kernel_counts_equal_those_of_nsys(tmp_path):
    train(tmp_path / "run.dprof", 2)
    run(nsys(), "profile", "-t", "cuda", "-s", "none", "--cpuctxsw=none", "--export", "sqlite",
        "-o", tmp_path / "peer", *nccl_ranks(2), BIN / "train", env=nccl_environment())
    assert (tmp_path / "peer.sqlite").exists(), "nsys exports only if it finds libdw.so.1"
    theirs = sqlite3.connect(tmp_path / "peer.sqlite").execute(
        "SELECT value, COUNT(*) FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds"
        " ON id = demangledName GROUP BY value").fetchall()
    ours = stats(tmp_path / "run.dprof", "cuda_gpu_kern_sum")
    assert theirs and collections.Counter(count for _, count in theirs) == collections.Counter(
        int(row["Instances"]) for row in ours)


def test_a_stuck_rank_is_named_live_and_after_the_kill(tmp_path):
    output, log = tmp_path / "run.dprof", tmp_path / "log"
    with open(log, "w") as errors, job(
            tmp_path, *nccl_ranks(4), *wrap(output), built(BIN / "train"), "--stuck-rank", 2,
            env=nccl_environment(), stderr=errors):
        wait_until(lambda: "rank 2" in log.read_text().lower(), "the hang to be announced", 30)
    (hang,) = findings(report(output), "hang")
    assert hang["ranks"] == [2] and "load_batch" in hang["message"]


@pytest.mark.parametrize("name, ranks, script", [
    ("ddp", 4, [SOURCE / "examples" / "train.py", "--workers", 1, "--steps", 6]),
    ("fsdp", 2, [SOURCE / "examples" / "train.py", "--fsdp", "--steps", 6]),
    ("pipeline", 3, [PROGRAMS / "pipeline.py"])])
def test_pytorch_jobs_are_matched_with_nothing_lost(tmp_path, name, ranks, script):
    output = tmp_path / f"{name}.dprof"
    run(*wrap(output), *torchrun(ranks), *script, env=nccl_environment())
    assert len(complete_report(output, ranks)["iterations"]) == 6
