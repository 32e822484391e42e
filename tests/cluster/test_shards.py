"""A job whose hosts send to two aggregators."""

import contextlib
import re

from cluster import Cluster
from harness import BIN, TOOLS, WRAP, built, report, run, wait_until
from live_jobs import Serve
from planted_clocks import OFFSETS_NS
from wrapped import job


@contextlib.contextmanager
def two_shards(folder):
    """Yields the start of the job's command line, and the aggregators."""
    for name in "ab":
        (folder / name).mkdir()
    with Cluster(OFFSETS_NS[:2]) as cluster, Serve(folder / "a", host=cluster.head) as first, \
            Serve(folder / "b", host=cluster.hosts[1], key=first.key) as second:
        yield [*cluster.mpirun(folder), WRAP, "--aggregator", f"{first.address},{second.address}",
               "--key-file", first.key], (first, second)


def test_a_hang_is_announced_though_the_missing_rank_is_alone_in_its_shard(tmp_path):
    errors = tmp_path / "stderr"
    with two_shards(tmp_path) as (start, _), errors.open("w") as file, \
            job(tmp_path, *start, "--hang-timeout", 2, built(BIN / "train-mpi"), "--steps", 1000,
                "--bucket-kib", 16, "--stuck-rank", 1, "--stuck-at", 5, stdout=file, stderr=file):
        notice = wait_until(lambda: re.search(r"hang: .*", errors.read_text()), "the notice")[0]
    assert re.search(r"rank 1\b", notice, re.I) and "load_batch" in notice


def test_shards_that_evicted_at_their_own_pace_have_every_iteration_together(tmp_path):
    with two_shards(tmp_path) as (start, serves):
        run(*start, "--max-size", "256K", built(TOOLS / "mpi-busy-steps"), 600, 500, 3000)
        wait_until(lambda: all("ended" in serve.log.read_text() for serve in serves), "the end")
        result = report(*(serve.runs / "mpi-busy-steps.dprof" for serve in serves))
    assert result["quality"]["evicted_events"] > 0 and result["quality"]["lost_events"] == 0
    assert [len(each["ranks"]) for each in result["iterations"]] == [2] * 600
