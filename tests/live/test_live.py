"""What the aggregator does for a running job: top, metrics, the hang watch and the size limit."""

import contextlib
import http.client
import json
import os
import pty
import re
import signal
import subprocess

from harness import BIN, DPROF, WRAP, built, dprof, environment, findings, mpirun, report, run
from harness import free_port, wait_until
from wrapped import job, processes


@contextlib.contextmanager
def running_job(folder, ranks, wrap_options, train_options):
    """Yields the run directory and the file that has the job's standard error."""
    directory, errors = folder / "job.dprof", folder / "stderr"
    command = [*mpirun(ranks), WRAP, "-o", directory, *wrap_options, built(BIN / "train-mpi"),
               "--steps", 1_000_000, *train_options]
    with errors.open("w") as file, job(folder, *command, stdout=file, stderr=file):
        wait_until(lambda: list(directory.glob("events-*")), "the first events")
        yield directory, errors


def status(directory):
    return json.loads(dprof("top", directory, "--format", "json").stdout)


def blames(kind, rank):
    return lambda now: any(f["kind"] == kind and f["ranks"] == [rank] for f in now["findings"])


def wait_for_status(directory, condition, what):
    return wait_until(lambda: (now := status(directory)) and condition(now) and now, what)


def scrape(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()


def watch_in_a_terminal(directory, until):
    """What `dprof top` writes to a terminal, when q is pressed once `until` has appeared."""
    ours, theirs = pty.openpty()
    top = subprocess.Popen([DPROF, "top", directory], stdin=theirs, stdout=theirs, stderr=theirs,
                           env=environment(TERM="xterm"))
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):
        for _ in range(200):
            shown += os.read(ours, 65536)
            if until in shown:
                break
        os.write(ours, b"q")
        while more := os.read(ours, 65536):
            shown += more
    assert top.wait(60) == 0
    os.close(ours)
    return shown


def test_a_rank_that_turns_slow_is_named_in_top_and_in_the_metrics(tmp_path):
    port = free_port()
    fault = ["--load-ms", 20, "--late-rank", 2, "--late-ms", 150, "--late-from", 20]
    with running_job(tmp_path, 4, ["--prometheus", port], fault) as (directory, _):
        now = wait_for_status(directory, blames("straggler", 2), "the straggler")
        assert [rank["state"] for rank in now["ranks"]] == ["running"] * 4
        wait_for_status(directory, lambda now: now["ranks"][2]["wait_ns"] <
                        now["ranks"][0]["wait_ns"], "the others' waiting")

        finding = 'dprof_finding{run="job.dprof",kind="straggler",cause="host",ranks="2"} 1'
        wait_until(lambda: finding in scrape(port), "the finding in the metrics")
        assert len(re.findall(r"^dprof_step_seconds\{.*\} 0\.\d+$", scrape(port), re.M)) == 4

        shown = watch_in_a_terminal(directory, until=b"<- blamed")
        assert b"<- blamed" in shown and b"\x1b[?1049l" in shown
        frame = dprof("top", directory).stdout
        assert "\x1b" not in frame and "count iterations from 0 at step " in frame
        assert re.search(r"straggler: Gain [\d.]+ ms \([\d.]+% of a step\)", frame)


def test_a_stuck_rank_is_named_live_and_after_the_job_is_killed(tmp_path):
    fault = ["--stuck-rank", 1, "--stuck-at", 5]
    with running_job(tmp_path, 3, ["--hang-timeout", 2], fault) as (directory, errors):
        wait_until(lambda: re.search(r"hang.*rank 1\b", errors.read_text(), re.I), "the notice")
        wait_for_status(directory, blames("hang", 1), "the hang in top")
        ranks = [process["pid"] for process in processes(directory)]
        for pid in ranks:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    hang, = findings(report(directory, "--hang-timeout", 2), "hang")
    assert hang["ranks"] == [1]
    assert "load_batch" in hang["message"] + " ".join(hang["evidence"])


def test_a_run_stays_under_its_size_and_keeps_every_iteration(tmp_path):
    # Several times the limit, so that eviction starts while a wrapper is there to announce it.
    directory, steps, limit = tmp_path / "job.dprof", 600, 256 << 10
    done = run(*mpirun(2), WRAP, "-o", directory, "--max-size", limit, built(BIN / "train-mpi"),
               "--steps", steps, "--layers", 40, "--bucket-kib", 128, cwd=tmp_path)
    assert "gives way to summaries" in done.stderr
    assert sum(file.stat().st_size for file in directory.rglob("*.seg")) <= limit

    result = report(directory)
    assert result["quality"]["evicted_events"] > 0 and result["quality"]["lost_events"] == 0
    assert [each["name"] for each in result["iterations"]] == [f"step {n}" for n in range(steps)]
    assert all(rank["comm_ns"] > 0 for each in result["iterations"] for rank in each["ranks"])
    paths = [each["critical_path"] for each in result["iterations"]]
    assert paths[-1] and not paths[0]
    assert "evicted" in done.stderr


def test_top_on_a_job_that_has_ended_says_so(tmp_path):
    run(*mpirun(2), WRAP, "-o", tmp_path / "job.dprof", built(BIN / "train-mpi"), cwd=tmp_path)
    assert "job.dprof" in dprof("top", tmp_path / "job.dprof", status=1).stderr


def test_top_is_inconclusive_about_ranks_whose_communication_is_not_traced(tmp_path):
    with running_job(tmp_path, 2, ["--trace", "nvtx"], ["--load-ms", 20]) as (directory, _):
        now = wait_for_status(directory, lambda now: len(now["ranks"]) == 2 and now["iterations"],
                              "both ranks")
        # On a busy machine, the job can have slow steps for a while.
        assert now["verdict"] == ("findings" if now["findings"] else "inconclusive")
        assert "untraced_communication" in [spot["kind"] for spot in now["blind_spots"]]
        frame = wait_until(lambda: "Inconclusive" in (text := dprof("top", directory).stdout)
                           and text, "a frame without findings")
        assert "Not seen" in frame and "No findings" not in frame
