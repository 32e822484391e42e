"""Hosts with planted clocks. These assert the bound; bench/clocks measures the errors."""

import pytest

from cluster import Cluster
from harness import BIN, WRAP, built, findings, report, run
from live_jobs import Job, Serve, inspect
from planted_clocks import MILLISECOND, OFFSETS_NS, Drift, saturate, worst_error_ns


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Cluster(OFFSETS_NS) as hosts:
        yield hosts


def assert_planted_offsets_are_found(result):
    assert [clock["host"] for clock in result["clocks"]] == ["node0", "node1", "node2", "node3"]
    assert [clock["method"] for clock in result["clocks"]] == ["reference"] + ["probes"] * 3
    for clock, planted in zip(result["clocks"][1:], OFFSETS_NS[1:]):
        assert abs(clock["offset_ns"] - (planted - OFFSETS_NS[0])) <= clock["bound_ns"]
        assert clock["bound_ns"] < 5 * MILLISECOND


def test_mpirun_across_hosts_aligns_their_clocks_and_names_the_straggler(cluster, tmp_path):
    done = run(*cluster.mpirun(tmp_path), WRAP, built(BIN / "train-mpi"), "--bucket-kib", 16,
               "--late-rank", 2, "--late-ms", 80)
    assert "dprof merge" not in done.stderr
    result = report(tmp_path / "train-mpi.dprof")
    assert_planted_offsets_are_found(result)
    assert result["quality"]["lost_events"] == 0
    assert result["collectives"]["unmatched"] == result["collectives"]["partial"] == 0
    assert findings(result, "straggler")[0]["ranks"] == [2]


def test_the_truth_is_within_the_bound_with_drift_queues_and_a_lopsided_path(cluster, tmp_path):
    first, drifting, busy, lopsided = cluster.hosts
    drift = Drift.changing_in(1, 100, -100)
    saturate(cluster, busy, cluster.head)
    saturate(cluster, cluster.head, lopsided, at_switch=True)
    prefixes = [first.enter(), drift.prefix(drifting), busy.enter(), lopsided.enter()]
    with Job(tmp_path, prefixes=prefixes, per_tick=1) as job:
        job.advance(200)
        job.finish()
    fits = inspect(tmp_path / "job.dprof")["ranks"]
    assert worst_error_ns(fits[1], drifting, first, drift) <= fits[1]["bound_ns"]
    assert worst_error_ns(fits[2], busy, first) <= fits[2]["bound_ns"]
    assert worst_error_ns(fits[3], lopsided, first) <= fits[3]["bound_ns"]


def test_probes_fall_back_to_zeromq_where_datagrams_are_blocked(cluster, tmp_path):
    first, blocked = cluster.hosts[:2]
    try:
        blocked.shell("ip rule add ipproto udp prohibit")
    except AssertionError:
        pytest.skip("this kernel cannot route by protocol")
    with Job(tmp_path, prefixes=[first.enter(), blocked.enter()], per_tick=1) as job:
        job.advance(50)
        job.finish()
    fit = inspect(tmp_path / "job.dprof")["ranks"][1]
    assert worst_error_ns(fit, blocked, first) <= fit["bound_ns"]


def test_two_aggregators_shards_read_as_one_run_on_one_clock(cluster, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    with Serve(tmp_path / "a", host=cluster.head) as first, \
            Serve(tmp_path / "b", host=cluster.hosts[2], key=first.key) as second:
        run(*cluster.mpirun(tmp_path), WRAP, "--aggregator", f"{first.address},{second.address}",
            "--key-file", first.key, "--report", "false", built(BIN / "train-mpi"),
            "--bucket-kib", 16, "--load-ms", 100)
        shards = [serve.runs / "train-mpi.dprof" for serve in (first, second)]
        assert [[rank["rank"] for rank in inspect(shard)["ranks"]] for shard in shards] == [
            [0, 2], [1, 3]]
        result = report(*shards)
    assert_planted_offsets_are_found(result)
    assert result["collectives"]["matched"] > 0
    assert result["collectives"]["unmatched"] == result["collectives"]["partial"] == 0
