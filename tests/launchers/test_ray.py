"""Real Ray jobs on the CPU, each in a network of its own that has only loopback."""

import json
import re
import tempfile
from pathlib import Path

import pytest
from frameworks import frameworks_environment, frameworks_python, on_loopback_alone
from harness import WRAP, report, run
from wrapped import processes

DRIVER = Path(__file__).parent / "ray_driver.py"


def record(folder, job):
    """Returns the pids of the job's actors."""
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray asks the clouds' metadata services where it runs, even though its
        # usage statistics are off. Without clusters, it looks for no outward address.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        env = frameworks_environment(HOME=home, RAY_TMPDIR=home, RAY_USAGE_STATS_ENABLED=0,
                                     RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0)
        env.pop("RAY_ADDRESS", None)
        done = run(*on_loopback_alone(), WRAP, "-o", "run.dprof", "--report", "false",
                   frameworks_python(), DRIVER, job, cwd=folder, env=env)
    return json.loads(re.search(r"^pids (.*)", done.stdout, re.MULTILINE)[1])


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    return folder / "run.dprof", record(folder, "mixed")


def test_a_group_keeps_its_ranks_a_plain_actor_follows_and_nothing_else_is_a_rank(mixed):
    directory, (first, second, plain, idle) = mixed
    assert [(each["rank"], each["pid"]) for each in processes(directory)] == [
        (0, first), (1, second), (2, plain)]
    [driver] = processes(directory, "helper")
    assert driver["pid"] != idle and "forward" in [row["name"] for row in driver["ranges"]]


def test_rays_workers_keep_every_iteration(mixed):
    result = report(mixed[0])
    assert [len(iteration["ranks"]) for iteration in result["iterations"]] == [3] * 4
    assert result["quality"]["lost_events"] == 0 and result["quality"]["missing_ranks"] == []
    assert result["attempts"] == []
    # Ray kills the workers that are slow to leave when it shuts down, as on a busy machine.
    assert [text for text in result["quality"]["warnings"] if "signal 9" not in text] == []


def test_a_group_that_replaces_a_failed_one_is_another_attempt(tmp_path):
    pids = record(tmp_path, "restarted")
    assert [each["pid"] for each in processes(tmp_path / "run.dprof")] == pids
    first, second = report(tmp_path / "run.dprof")["attempts"]
    assert (first["failure"]["rank"], first["failure"]["iteration"]) == (1, 2)
    assert (second["ranks"], second["iterations"]) == (2, 4)
    # On a busy machine, Ray's shutdown kills a worker that is slow to leave.
    assert second["outcome"] == "stopped" or (
        second["failure"]["signal"], second["failure"]["iteration"]) == (9, 4)
