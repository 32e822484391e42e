"""Findings name the line of an unchanged job, with no flag: real MPI ranks and real PyTorch."""

import json
import signal
import sys
import textwrap

import pytest
from frameworks import frameworks_environment, frameworks_python
from harness import WRAP, dprof, findings, mpirun, report, run, wait_until
from wrapped import job

MPI_LOOP = """\
import json, os, time
from mpi4py import MPI
world = MPI.COMM_WORLD

def spin(seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline: os.sched_yield()  # spin

{definitions}

for step in range(24):
    time.sleep(0.02)
{fault}
    world.Barrier()  # barrier
"""


def write_job(folder, fault, definitions="", loop=MPI_LOOP):
    folder.mkdir(exist_ok=True)
    script = folder / "job.py"
    script.write_text(loop.format(fault=textwrap.indent(fault, "    "), definitions=definitions))
    return script


def line_of(script, mark="here"):
    return next(number for number, text in enumerate(script.read_text().splitlines(), 1)
                if text.endswith(f"# {mark}"))


def record(script):
    output = script.with_name("run.dprof")
    run(*mpirun(3), WRAP, "-o", output, "--report", "false", sys.executable, script)
    return output


def place_of(finding):
    return tuple(finding["where"][key] for key in ("file", "line", "function"))


@pytest.fixture(autouse=True)
def mpi4py():
    pytest.importorskip("mpi4py")


def test_a_sleeping_straggler_is_named_by_line(tmp_path):
    script = write_job(tmp_path, "if world.rank == 1: time.sleep(0.04)  # here")
    late = findings(report(record(script)), "straggler")[0]
    assert (late["ranks"], late["reason"]) == ([1], "code")
    assert place_of(late) == (str(script), line_of(script), "<module>")
    assert f"job.py:{line_of(script)} takes" in late["message"] and "asleep" in late["message"]
    assert "spreading" not in late["message"] and "--sample" not in late["advice"]


def test_a_line_that_all_ranks_run_is_named_where_it_is_slower(tmp_path):
    script = write_job(tmp_path, "load_batch(0.05 if world.rank == 2 else 0.005)",
                       "def load_batch(seconds):\n    spin(seconds)")
    late = findings(report(record(script)), "straggler")[0]
    assert (late["ranks"], late["reason"]) == ([2], "input")
    assert place_of(late) == (str(script), line_of(script, "spin"), "spin")
    assert "computing" in late["message"] and "worker" not in late["advice"]


def test_copies_of_a_script_in_different_folders_are_one_program(tmp_path):
    fault = "time.sleep(0.05)\ntime.sleep(0.06 if world.rank == 1 else 0.03)  # here"
    scripts = [write_job(tmp_path / f"copy-{rank}", fault) for rank in range(3)]
    run(*mpirun(3), WRAP, "-o", "run.dprof", "--report", "false", "sh", "-c",
        f'exec {sys.executable} "$PWD/copy-$OMPI_COMM_WORLD_RANK/job.py"', cwd=tmp_path)
    late = findings(report(tmp_path / "run.dprof"), "straggler")[0]
    assert place_of(late) == (str(scripts[1]), line_of(scripts[1]), "<module>")
    assert "no time" not in late["message"]


def test_the_library_call_under_the_line_is_named(tmp_path):
    script = write_job(tmp_path, "if world.rank == 0: threading.Event().wait(0.04)  # here",
                       "import threading")
    late = findings(report(record(script)), "straggler")[0]
    assert late["where"]["line"] == line_of(script)
    assert "wait`" in late["message"].partition("calling `")[2]


def test_slow_steps_name_their_line_and_purpose(tmp_path):
    script = write_job(tmp_path, "if step in (9, 19): save_checkpoint()",
                       "def save_checkpoint():\n    time.sleep(0.6)  # here")
    (slow,) = findings(report(record(script)), "slow_steps")
    assert slow["reason"] == "checkpoint"
    assert place_of(slow) == (str(script), line_of(script), "save_checkpoint")


def test_diff_names_the_line_that_changed_although_lines_moved(tmp_path):
    before = write_job(tmp_path / "a", "work()", "def work():\n    time.sleep(0.002)")
    after = write_job(tmp_path / "b", "work()", "\n\n\ndef work():\n    time.sleep(0.04)  # here")
    runs = record(before), record(after)
    first = json.loads(dprof("diff", "--format", "json", *runs).stdout)["lines"][0]
    assert first["name"] == f"job.py:{line_of(after)}, in `work`"
    assert first["time_ns"]["b"] - first["time_ns"]["a"] == pytest.approx(38e6, rel=0.3)
    assert first["name"] in dprof("diff", *runs).stdout


def test_a_hang_gives_every_rank_s_stack_live_and_after_a_kill(tmp_path):
    script = write_job(tmp_path, "if step == 5 and world.rank == 1: stuck()",
                       "def stuck():\n    time.sleep(1000)  # here")
    log = tmp_path / "log"
    with log.open("w") as errors, job(tmp_path, *mpirun(3), WRAP, "-o", "run.dprof",
                                      "--hang-timeout", "3", sys.executable, script,
                                      stderr=errors) as launcher:
        wait_until(lambda: f"job.py:{line_of(script)}, in `stuck`" in log.read_text(), "the hang")
        launcher.send_signal(signal.SIGTERM)
        launcher.wait()
    (hang,) = findings(report("--hang-timeout", "2", tmp_path / "run.dprof"), "hang")
    assert (hang["ranks"], place_of(hang)) == ([1], (str(script), line_of(script), "stuck"))
    assert hang["evidence"][0].startswith(
        f"the stack of rank 1: stuck (job.py:{line_of(script)}) <")
    assert hang["evidence"][1] == (
        f"the stack of ranks 0,2: <module> (job.py:{line_of(script, 'barrier')})")


TORCH_LOOP = """\
import time, torch
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), 0.0)
from mpi4py import MPI
world = MPI.COMM_WORLD

{definitions}

for step in range(24):
    model(torch.ones(4)).sum().backward()
    optimizer.step()
    time.sleep(0.02)
{fault}
    world.Barrier()
"""

SLOW_SAMPLES = """
class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 99
    def __getitem__(self, index):
        time.sleep(0.05 * world.rank)  # here
        return index
batches = iter(torch.utils.data.DataLoader(Samples()))
"""
SCORING = """
@torch.no_grad()
def score():
    model.eval()
    for _ in range(10):
        model(torch.ones(4)); time.sleep(0.05)  # here
    model.train()
"""


@pytest.mark.parametrize("kind, reason, advice, definitions, fault", [
    ("straggler", "input", "set num_workers", SLOW_SAMPLES, "next(batches)"),
    ("slow_steps", "evaluation", "Evaluate less", SCORING, "if step in (9, 19): score()"),
    ("straggler", "checkpoint", "checkpoints", "state = [float(n) for n in range(3_000_000)]",
     "if world.rank == 0 and step % 4 == 3: torch.save(state, '/dev/null')  # here"),
    ("slow_steps", "compile", "TORCH_LOGS=recompiles",
     "def slowly(graph, _):\n    __import__('threading').Event().wait(1)  # here\n"
     "    return graph\n"
     "twice = torch.compile(lambda x: 2 * x, backend=slowly, dynamic=False); twice(torch.ones(1))",
     "twice(torch.ones(1 + step // 12))"),
], ids=["input", "evaluation", "checkpoint", "compile"])
def test_pytorch_s_reasons(tmp_path, kind, reason, advice, definitions, fault):
    script = write_job(tmp_path, fault, definitions, TORCH_LOOP)
    python = frameworks_python()
    run(python.with_name("mpirun"), "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
        "-np", 2, WRAP, "-o", "run.dprof", "--report", "false", python, script, cwd=tmp_path,
        env=frameworks_environment())
    found = findings(report(tmp_path / "run.dprof"), kind)[0]
    assert (found["reason"], found["where"]["line"]) == (reason, line_of(script)), found
    assert advice in found["advice"]
