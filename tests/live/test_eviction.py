"""Real jobs that outgrow their --max-size."""

import pytest

from harness import TOOLS, WRAP, built, dprof, findings, mpirun, report, run


def record(folder, ranks, limit, *arguments):
    directory = folder / "job.dprof"
    run(*mpirun(ranks), WRAP, "-o", directory, "--max-size", limit,
        built(TOOLS / "mpi-busy-steps"), *arguments, cwd=folder)
    return directory


@pytest.mark.parametrize("ranks, steps, ranges, pause_us", [
    (8, 1000, 200, 5000), (2, 400, 3000, 5000), (2, 10_000, 10, 0)])
def test_every_iteration_has_all_its_ranks_and_the_closing_report_is_the_later_one(
        tmp_path, ranks, steps, ranges, pause_us):
    directory = record(tmp_path, ranks, "256K", steps, ranges, pause_us)
    result = report(directory)
    assert result["quality"]["evicted_events"] > 0 and result["quality"]["lost_events"] == 0
    iterations = result["iterations"]
    assert [each["index"] for each in iterations] == list(range(steps))
    assert all([part["rank"] for part in each["ranks"]] == list(range(ranks))
               for each in iterations)
    for rank in range(ranks):
        starts = [each["ranks"][rank]["start_ns"] for each in iterations]
        assert starts == sorted(set(starts)) and starts[0] >= 0

    dprof("report", directory, "--save", tmp_path / "later.txt")
    assert (directory / "report.txt").read_text() == (tmp_path / "later.txt").read_text()


def test_an_early_slow_step_keeps_its_events_and_its_finding(tmp_path):
    result = report(record(tmp_path, 2, "1M", 1000, 1500, 4000, 100))
    assert result["history"]["first_read_iteration"] > 100
    assert 100 in result["history"]["kept_iterations"]
    longest = max(result["iterations"][100]["critical_path"], key=lambda part: part["duration_ns"])
    assert (longest["rank"], longest["name"]) == (1, "checkpoint")
    assert any(100 in finding["iterations"] and "checkpoint" in finding["message"]
               for kind in ("straggler", "slow_steps") for finding in findings(result, kind))


def test_a_merged_or_replaced_run_takes_its_history_along(tmp_path):
    directory = record(tmp_path, 2, "256K", 300, 1000, 2000)
    dprof("merge", "-o", tmp_path / "copy.dprof", directory)
    assert len(report(tmp_path / "copy.dprof")["iterations"]) == 300
    run(*mpirun(2), WRAP, "-o", directory, "-f", "true", TOOLS / "mpi-busy-steps", 20, 1, 1000)
    assert len(report(directory)["iterations"]) == 20 and not (directory / "history").exists()


def test_the_iteration_that_a_job_was_recorded_with_is_stored(tmp_path):
    directory = tmp_path / "job.dprof"
    run(*mpirun(2), WRAP, "-o", directory, "--iteration", "op", built(TOOLS / "mpi-busy-steps"),
        10, 3, 1000)
    assert len(report(directory)["iterations"]) == 30
    assert len(report(directory, "--iteration", "step")["iterations"]) == 10
