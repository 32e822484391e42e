"""Whatever fails, the application runs on, and its events are stored or reported lost."""

import os
import re
import signal
from pathlib import Path

import pytest

from cluster import Cluster
from harness import dprof, report, wait_until
from live_jobs import Job, Serve, inspect, stored_ranges


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_whole(run, produced):
    held = inspect(run)
    assert sum(rank["ranges"] for rank in held["ranks"]) == produced
    assert held["lost_events"] == 0
    assert all(rank["ended"] for rank in held["ranks"])


def await_storage(run, job):
    """Waits until everything produced so far is in the run. Returns how much that is."""
    produced = job.produced()

    def is_stored():
        stored = [rank["ranges"] for rank in inspect(run)["ranks"]]
        return len(stored) == len(produced) and all(map(int.__ge__, stored, produced))
    wait_until(is_stored, "the ranges to be stored")
    return produced


def spooled(folder):
    # Unlike glob, this bears parts that are removed while it looks.
    return [path for path, _, files in os.walk(folder) if "/spool-" in path and files]


def test_with_no_aggregator_chunks_stay_on_disk_and_merge_joins_them(tmp_path):
    with Serve(tmp_path) as serve:
        serve.kill()
    with Job(tmp_path, *serve.flags) as job:
        produced = job.finish()
    assert job.errors().count("dprof merge") == 1
    assert f"no aggregator answered at {serve.address}" in job.errors()
    dprof("merge", "-o", "joined.dprof", *tmp_path.glob("*.spool"))
    assert_whole("joined.dprof", produced)


def test_an_aggregator_that_is_late_and_then_killed_and_restarted_gets_everything(tmp_path):
    with Serve(tmp_path) as serve:
        serve.kill()
        with Job(tmp_path, *serve.flags) as job:
            wait_until(lambda: spooled(tmp_path), "a spool")
            serve.start()
            await_storage(serve.runs / "job.dprof", job)
            serve.kill()
            job.advance(200)
            serve.start()
            produced = job.finish()
    assert_whole(serve.runs / "job.dprof", produced)
    assert [run.name for run in serve.runs.glob("*.dprof")] == ["job.dprof"]
    assert not list(tmp_path.glob("*.spool"))


def test_a_paused_aggregator_holds_nobody_up(tmp_path):
    with Job(tmp_path) as job:
        await_storage("job.dprof", job)
        os.kill(job.aggregator(), signal.SIGSTOP)
        wait_until(lambda: spooled(tmp_path), "a spool")
        job.advance(50)
        os.kill(job.aggregator(), signal.SIGCONT)
        assert_whole("job.dprof", job.finish())


def test_a_killed_embedded_aggregator_is_replaced(tmp_path):
    with Job(tmp_path) as job:
        await_storage("job.dprof", job)
        killed = job.aggregator()
        os.kill(killed, signal.SIGKILL)
        wait_until(lambda: job.aggregator() != killed, "another aggregator")
        job.advance(50)
        assert_whole("job.dprof", job.finish())
    assert not list(tmp_path.glob(".dprof*"))


def test_a_network_that_is_cut_and_healed_loses_nothing(tmp_path):
    with Cluster([0, 10**9]) as cluster:
        with Job(tmp_path, prefixes=[host.enter() for host in cluster.hosts]) as job:
            await_storage("job.dprof", job)
            cluster.cut(cluster.hosts[1])
            wait_until(lambda: spooled(tmp_path), "a spool")
            job.advance(50)
            cluster.heal(cluster.hosts[1])
            wait_until(lambda: not spooled(tmp_path), "the spool to be delivered")
            assert_whole("job.dprof", job.finish())


def test_a_killed_rank_keeps_all_that_it_recorded(tmp_path):
    with Job(tmp_path) as job:
        os.kill(job.application(1), signal.SIGKILL)
        job.finish(statuses=[0, -signal.SIGKILL])
    stored = [rank["ranges"] for rank in inspect("job.dprof")["ranks"]]
    # It may have died between recording a tick's ranges and counting them.
    assert stored[0] == job.produced()[0]
    assert 0 <= stored[1] - job.produced()[1] <= 5
    assert [rank["complete"] for rank in report("job.dprof")["ranks"]] == [True, False]


@pytest.mark.parametrize("victims", [[1], [0, 1]], ids=["one wrapper", "the whole job"])
def test_killed_wrappers_leave_a_run_that_names_them_and_nothing_else(tmp_path, victims):
    with Job(tmp_path) as job:
        safe = await_storage("job.dprof", job)
        for rank in victims:
            job.wrappers[rank].kill()
        job.finish(statuses=[-signal.SIGKILL if rank in victims else 0 for rank in (0, 1)])
    assert all(rank["ranges"] >= safe[rank["rank"]] for rank in inspect("job.dprof")["ranks"])
    ranks = report("job.dprof")["ranks"]
    assert [rank["rank"] for rank in ranks if not rank["complete"]] == victims
    assert not list(tmp_path.glob(".dprof*"))
    assert not list(Path("/dev/shm").glob("*dprof*"))


def fill(disk):
    with pytest.raises(OSError), open(disk / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


@pytest.fixture
def job_on_a_full_disk(tmp_path):
    (tmp_path / "disk").mkdir()
    with Cluster([0]) as cluster:
        disk = cluster.hosts[0].give_own_disk(tmp_path / "disk", "8m")
        prefixes = [cluster.hosts[0].enter(tmp_path / "disk")] * 2
        with Job(tmp_path, prefixes=prefixes, per_tick=20) as job:
            await_storage(disk / "job.dprof", job)
            fill(disk)
            wait_until(lambda: "No space left" in job.errors(), "a word about the disk")
            job.advance(500)
            yield job, disk


def test_on_a_disk_that_stays_full_every_missing_event_is_reported(job_on_a_full_disk):
    job, disk = job_on_a_full_disk
    produced = job.finish()
    held = inspect(disk / "job.dprof")
    missing = produced - stored_ranges(disk / "job.dprof")
    said = sum(int(count.replace(",", ""))
               for count in re.findall(r"([\d,]+) events were lost", job.errors()))
    assert all(rank["ended"] for rank in held["ranks"])
    assert held["lost_events"] == said
    # Heartbeats and counter samples are events too.
    assert 0 < missing <= held["lost_events"] < 1.5 * missing


def test_a_disk_that_is_cleared_in_time_loses_nothing(job_on_a_full_disk):
    job, disk = job_on_a_full_disk
    (disk / "filler").unlink()
    await_storage(disk / "job.dprof", job)
    assert_whole(disk / "job.dprof", job.finish())
