"""A report is the same wherever its memory comes from."""

import pytest

from harness import DPROF, TOOLS, dprof, environment, run


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    path = tmp_path_factory.mktemp("spill") / "job.dprof"
    run(TOOLS / "simulate", path, "--ranks", 4, "--steps", 100, "--late-rank", 2)
    return path


@pytest.mark.parametrize("limit", [[], ["prlimit", "--fsize=20000000"], ["prlimit", "--fsize=0"]])
@pytest.mark.parametrize("folder", [".", "missing"])
def test_spilling_changes_nothing_even_where_there_is_no_room(job, tmp_path, folder, limit):
    spilled = run(*limit, DPROF, "report", job, "--format", "json",
                  env=environment(DPROF_SPILL_ABOVE=1, TMPDIR=tmp_path / folder))
    assert spilled.stdout == dprof("report", job, "--format", "json").stdout
    assert not list(tmp_path.iterdir())


def test_a_bad_budget_is_named(job):
    refused = dprof("report", job, env=environment(DPROF_SPILL_ABOVE="much"), status=2)
    assert "DPROF_SPILL_ABOVE: 'much' is not a size" in refused.stderr
