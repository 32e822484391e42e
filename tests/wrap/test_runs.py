"""Where a run goes, who its ranks are under each launcher, and how it ends."""

import os
import re
import shlex
import signal
import socket
import sys

import pytest

from harness import BIN, DPROF, WRAP, built, environment, findings, mpirun, report, run, wait_until
from wrapped import PRELUDE, job, living_in, processes, python, ranges, wrap

# Starts its workers as torchrun does, collects garbage as any Python may, and records nothing.
TORCHRUN = """
import gc, os, subprocess, sys
nodes, node = int(sys.argv[1].split("=")[1]), int(sys.argv[2])
gc.collect()
workers = [subprocess.Popen(sys.argv[3:], env=dict(
    os.environ, RANK=str(2 * node + local), LOCAL_RANK=str(local), WORLD_SIZE=str(2 * nodes),
    LOCAL_WORLD_SIZE="2", GROUP_RANK=str(node), GROUP_WORLD_SIZE=str(nodes),
    MASTER_ADDR="127.0.0.1", MASTER_PORT="29500", TORCHELASTIC_RUN_ID="none",
    TORCHELASTIC_RESTART_COUNT="0"))
    for local in range(2)]
sys.exit(max(abs(worker.wait()) for worker in workers))
"""


def torchrun(folder, nodes=1, node=0):
    (folder / "torchrun").write_text(TORCHRUN)
    return [sys.executable, folder / "torchrun", f"--nnodes={nodes}", node]


def runs_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_dir())


def test_sixteen_mpi_ranks_are_reported_when_the_job_ends(tmp_path):
    done = run(*mpirun(16), WRAP, built(BIN / "train-mpi"), "--steps", 4, cwd=tmp_path)
    directory = tmp_path / "train-mpi.dprof"
    saved = (directory / "report.txt").read_text()
    assert saved.splitlines()[0] in done.stderr and "dprof" not in done.stdout

    result = report(directory)
    assert [(row["rank"], row["complete"]) for row in result["ranks"]] == [
        (rank, True) for rank in range(16)]
    assert len(result["iterations"]) == 4
    assert result["collectives"]["matched"] >= 4
    assert result["collectives"]["partial"] == result["collectives"]["unmatched"] == 0
    assert result["quality"]["lost_events"] == 0
    wait_until(lambda: not living_in(tmp_path), "the aggregator to leave")
    assert os.listdir(tmp_path) == ["train-mpi.dprof"]


def test_an_earlier_run_is_replaced_only_on_request(tmp_path):
    for name in ("first", "second"):
        wrap(tmp_path, *python(f"work({name!r})"))
    wrap(tmp_path, "-f", "true", "no-such-program", status=127)
    assert ranges(processes(tmp_path / "run.dprof")[0]) == ["first"]
    assert ranges(processes(tmp_path / "run-2.dprof")[0]) == ["second"]
    wrap(tmp_path, "-f", "true", *python("work('third')"))
    assert runs_in(tmp_path) == ["run-2.dprof", "run.dprof"]
    assert [ranges(rank) for rank in processes(tmp_path / "run.dprof")] == [["third"]]


def test_a_folder_that_is_no_run_is_never_replaced(tmp_path):
    (tmp_path / "run.dprof").mkdir()
    (tmp_path / "run.dprof" / "thesis.txt").write_text("precious")
    wrap(tmp_path, "-f", "true", "true")
    assert os.listdir(tmp_path / "run.dprof") == ["thesis.txt"]
    assert runs_in(tmp_path) == ["run-2.dprof", "run.dprof"]


def test_replacing_a_run_keeps_the_user_s_files_in_it(tmp_path):
    wrap(tmp_path, *python("work('first')"))
    (tmp_path / "run.dprof" / "notes.txt").write_text("precious")
    wrap(tmp_path, "-f", "true", *python("work('second')"))
    assert (tmp_path / "run.dprof" / "notes.txt").read_text() == "precious"
    assert [ranges(rank) for rank in processes(tmp_path / "run.dprof")] == [["second"]]


def test_the_run_of_a_job_that_still_runs_is_not_replaced(tmp_path):
    with job(tmp_path, WRAP, "-o", "run.dprof", *python("steps_until('done')")) as first:
        wait_until(lambda: processes(tmp_path / "run.dprof"), "the first job's events")
        assert "run-2.dprof" in wrap(tmp_path, "-f", "true", *python("work('second')")).stderr
        (tmp_path / "done").touch()
        first.communicate()
    assert ranges(processes(tmp_path / "run.dprof")[0])[0] == "step 0"


def test_without_rank_zero_one_wrapper_says_where_the_chunks_are(tmp_path):
    done = run(*mpirun(1), "true", ":", "-np", 2, WRAP, *python("work('a')"), cwd=tmp_path)
    assert done.stderr.count("dprof merge") == 1


def test_rank_zero_expands_the_patterns_for_all_ranks(tmp_path):
    run(*mpirun(2), WRAP, "--report=false", "-o", "out/r%q{OMPI_COMM_WORLD_RANK}/%h-%p-%n-%%",
        *python("work('a')"), cwd=tmp_path)
    [directory] = (tmp_path / "out").glob("r*/*")
    ranks = processes(directory)
    assert [rank["rank"] for rank in ranks] == [0, 1]
    assert directory == tmp_path / f"out/r0/{socket.gethostname()}-{ranks[0]['pid']}-1-%"


def test_the_run_is_named_after_the_script(tmp_path):
    (tmp_path / "fit 100%.py").write_text(PRELUDE + "work('a')")
    done = run(WRAP, "--report", "false", sys.executable, "fit 100%.py", cwd=tmp_path)
    assert runs_in(tmp_path) == ["fit 100%.dprof"]
    assert "dprof report 'fit 100%.dprof'" in done.stderr


@pytest.mark.parametrize("variables", [
    lambda rank: {"SLURM_PROCID": rank, "SLURM_LOCALID": rank, "SLURM_STEP_NUM_TASKS": 2,
                  "SLURM_STEP_TASKS_PER_NODE": 2, "SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0},
    lambda rank: {"PMI_RANK": rank, "PMI_SIZE": 2, "MPI_LOCALRANKID": rank, "MPI_LOCALNRANKS": 2}],
    ids=["srun", "mpich"])
def test_wrappers_join_by_their_launchers_variables(tmp_path, variables):
    command = [WRAP, "-o", "run.dprof", "--report", "false", *python("steps_until('go')")]
    with job(tmp_path, *command, env=environment(**variables(1))) as second, \
            job(tmp_path, *command, env=environment(**variables(0))) as first:
        wait_until(lambda: len(processes(tmp_path / "run.dprof")) == 2, "both ranks")
        (tmp_path / "go").touch()
        assert (first.wait(60), second.wait(60), second.stderr.read()) == (0, 0, "")
    assert [(rank["rank"], rank["world_size"]) for rank in processes(tmp_path / "run.dprof")] == [
        (0, 2), (1, 2)]


@pytest.mark.parametrize("place", ["around", "inside"])
def test_torchrun_workers_are_the_ranks_and_their_children_helpers(tmp_path, place):
    worker = python("work('step')\nif os.fork() == 0: work('load'); os._exit(0)\nos.wait()")
    wrapper = [WRAP, "-o", "run.dprof", "--report", "false"]
    launcher = torchrun(tmp_path)
    run(*(wrapper + launcher if place == "around" else launcher + wrapper), *worker, cwd=tmp_path)
    for role, name in (("rank", "step"), ("helper", "load")):
        found = processes(tmp_path / "run.dprof", role)
        assert [(each["rank"], ranges(each)) for each in found] == [(0, [name]), (1, [name])]


def test_wrappers_around_two_torchrun_nodes_make_one_run(tmp_path):
    commands = [[WRAP, "-o", "run.dprof", "--report", "false", *torchrun(tmp_path, 2, node),
                 *python("steps_until('go')")] for node in range(2)]
    # Several nodes make the aggregator listen on every address, so they get a network of their own.
    env = environment(PATH=os.environ["PATH"] + ":/usr/sbin:/sbin")
    if run("unshare", "--net", "ip", "link", status=None, env=env).returncode != 0:
        pytest.skip("a network namespace needs iproute2 and root")
    first, second = (shlex.join(map(str, words)) for words in commands)
    script = f"ip link set lo up; {second} & {first}; wait $!"
    with job(tmp_path, "unshare", "--net", "sh", "-ec", script, env=env) as nodes:
        wait_until(lambda: len(processes(tmp_path / "run.dprof")) == 4, "all four workers")
        (tmp_path / "go").touch()
        assert nodes.wait(60) == 0
    assert runs_in(tmp_path) == ["run.dprof"]


def test_a_shell_that_records_nothing_is_no_rank(tmp_path):
    wrap(tmp_path, "sh", "-c", '"$@"; exit 4', "-", *python("work('a')"), status=4)
    assert [ranges(rank) for rank in processes(tmp_path / "run.dprof")] == [["a"]]
    assert processes(tmp_path / "run.dprof", "helper") == []
    assert not processes(tmp_path / "run.dprof")[0]["endings"][0]["signalled"]


def test_a_killed_worker_is_told_from_one_that_exited(tmp_path):
    worker = python("work('a')\nif os.environ['RANK'] == '1': os.kill(os.getpid(), 9)")
    wrap(tmp_path, *torchrun(tmp_path), *worker, status=9)
    assert [rank["endings"][0]["signalled"] for rank in processes(tmp_path / "run.dprof")] == [
        False, True]


def test_one_wrapper_samples_the_host_and_another_takes_over(tmp_path):
    def samplers():
        hosts = processes(tmp_path / "run.dprof", "host")
        return [host["pid"] for host in hosts if host["sources"]]

    code = "steps_until(f'go{os.getppid()}')"
    with job(tmp_path, *mpirun(2), WRAP, "-o", "run.dprof", "--report", "false",
             *python(code)) as launcher:
        wait_until(lambda: len(processes(tmp_path / "run.dprof")) == 2, "both ranks")
        [first] = wait_until(samplers, "a sampler")
        (tmp_path / f"go{first}").touch()
        [second] = wait_until(lambda: set(samplers()) - {first}, "the other wrapper")
        (tmp_path / f"go{second}").touch()
        assert launcher.wait(60) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stuck_job_that_is_torn_down_names_its_ranks_as_cut_off(tmp_path, number):
    directory = tmp_path / "train-mpi.dprof"
    with job(tmp_path, *mpirun(2), WRAP, "--hang-timeout", "0.5", built(BIN / "train-mpi"),
             "--steps", 9, "--stuck-rank", 1, "--stuck-at", 3,
             env=environment(OMPI_MCA_odls_base_sigkill_timeout=0)) as launcher:
        wait_until(lambda: sum("step 2" in ranges(rank) for rank in processes(directory)) == 2,
                   "the steps before the hang")
        lines = map(str.lower, launcher.stderr)
        assert next(line for line in lines if "hang" in line and "rank 1" in line).startswith(
            "dprof-wrap: ")
        for rank in processes(directory):
            os.killpg(os.getpgid(rank["pid"]), number)
        launcher.wait(60)
    result = report(directory)
    assert [row["complete"] for row in result["ranks"]] == [False, False]
    assert [hang["ranks"] for hang in findings(result, "hang")] == [[1]]
    assert all("step 2" in ranges(rank) for rank in processes(directory))


def test_after_a_signal_the_command_for_the_report_is_printed(tmp_path):
    with job(tmp_path, WRAP, "-o", "run.dprof", "--hang-timeout", "90",
             *python("steps_until('never')")) as wrapper:
        assert "recording into run.dprof" in wrapper.stderr.readline()
        wrapper.terminate()
        assert wrapper.wait(60) == -signal.SIGTERM
        assert wrapper.stderr.read().endswith("run: dprof report run.dprof\n")


def test_an_aggregator_that_is_killed_is_started_again(tmp_path):
    def aggregators():
        return {pid for pid, name in living_in(tmp_path).items() if name == "dprof-aggregator"}

    with job(tmp_path, WRAP, "-o", "run.dprof", *python("steps_until('go')")) as wrapper:
        wait_until(lambda: processes(tmp_path / "run.dprof"), "the rank")
        [first] = aggregators()
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: aggregators() - {first}, "another aggregator")
        (tmp_path / "go").touch()
        assert wrapper.wait(60) == 0
    steps = ranges(processes(tmp_path / "run.dprof")[0])
    assert steps == [f"step {step}" for step in range(len(steps))]
    assert (tmp_path / "run.dprof" / "report.txt").exists()


def test_a_standalone_aggregator_takes_the_run_and_the_report_is_still_printed(tmp_path):
    with job(tmp_path, DPROF, "serve", "--listen", "127.0.0.1:0", "--key-file", "key", "-o",
             "runs") as server:
        address = re.search(r"127\.0\.0\.1:\d+", server.stderr.readline())[0]
        done = run(WRAP, "--aggregator", address, "--key-file", "key", "-o", "named.dprof",
                   *python("work('a')"), cwd=tmp_path)
    assert runs_in(tmp_path) == ["runs"] and "dprof view runs/named.dprof" in done.stderr
    assert [ranges(rank) for rank in processes(tmp_path / "runs/named.dprof")] == [["a"]]


def test_without_an_aggregator_chunks_stay_on_disk_and_one_line_says_so(tmp_path):
    rank_one = environment(PMI_RANK=1, PMI_SIZE=2)
    [line] = wrap(tmp_path, *python("work('a')\nsys.exit(3)"), status=3,
                  env=rank_one).stderr.splitlines()
    [spool] = runs_in(tmp_path)
    assert "dprof merge" in line and spool in line
    assert [(rank["rank"], ranges(rank)) for rank in processes(tmp_path / spool)] == [(1, ["a"])]
