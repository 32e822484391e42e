"""A wrapped program cannot be told from an unwrapped one, by itself or by whoever started it."""

import ctypes
import fcntl
import os
import platform
import pty
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from harness import TOOLS, WRAP, environment, mpirun, run, wait_until
from wrapped import job, living_in, processes, python, ranges, wrap

# Raise it for a soak: the races at exit show once in hundreds of runs.
ROUNDS = int(os.environ.get("DPROF_TEST_ROUNDS", "2"))

COUNT_SIGNALS = """
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGSEGV, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), flush=True)
while (got := signal.sigwait(wanted)) != signal.SIGRTMIN:
    print(got.name, flush=True)
print("end", flush=True)
"""


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


@pytest.mark.parametrize("ending, status", [
    ("zero", 0), ("seven", 7), ("thread-exit", 3), ("abort", -signal.SIGABRT),
    ("sigterm", -signal.SIGTERM), ("sigkill", -signal.SIGKILL)])
def test_ends_as_its_command_does_and_keeps_what_was_recorded(tmp_path, ending, status):
    for _ in range(ROUNDS):
        done = wrap(tmp_path, "-f", "true", TOOLS / "busy-ranges", ending, status=status)
        [rank] = processes(tmp_path / "run.dprof")
        assert rank["endings"] == [{"signalled": status < 0, "code": abs(status)}]
        assert "first" in ranges(rank)
        assert "dprof report run.dprof" in done.stderr


def test_input_and_output_pass_untouched(tmp_path):
    data = bytes(range(256)) * 4096
    done = subprocess.run([WRAP, "cat"], input=data, capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, data)
    assert done.stderr.count(b"\n") == 1 and b"no CUDA, NCCL, MPI or NVTX" in done.stderr
    assert [rank["ranges"] for rank in processes(tmp_path / "cat.dprof")] == [[]]


def test_words_after_the_command_are_its_own(tmp_path):
    words = ["-o", "x", "--help", "--", "", "a b", "--stats"]
    assert wrap(tmp_path, "printf", "%s\n", *words).stdout.split("\n")[:-1] == words
    assert wrap(tmp_path, "--", "printf", "%s\n", *words).stdout.split("\n")[:-1] == words


def test_descriptors_signal_state_and_limits_are_inherited(tmp_path):
    def arrange():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})
        os.dup2(1, 9)
        os.close(0)

    for probe in (["ls", "/proc/self/fd"], ["cat", "/proc/self/limits"],
                  ["grep", "-E", "^(Sig[BI]|Cpus_allowed:|Umask)", "/proc/self/status"]):
        options = {"preexec_fn": arrange, "close_fds": False}
        assert wrap(tmp_path, *probe, **options).stdout == run(*probe, **options).stdout


def test_closing_its_output_reaches_the_reader_at_once(tmp_path):
    with job(tmp_path, WRAP, "sh", "-c", "echo said; exec >&-; read line") as wrapper:
        assert wrapper.stdout.read() == "said\n"
        assert wrapper.poll() is None


def test_each_signal_arrives_once_whether_sent_to_wrapper_or_group(tmp_path):
    with job(tmp_path, WRAP, *python(COUNT_SIGNALS)) as wrapper:
        wrapper.stdout.readline()
        wait_until(lambda: "dprof-witness" in living_in(tmp_path).values(), "the witness")
        for send in (os.kill, os.killpg):
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
                send(wrapper.pid, number)
                assert wrapper.stdout.readline() == number.name + "\n"
        os.kill(wrapper.pid, signal.SIGSEGV)
        assert wrapper.stdout.readline() == "SIGSEGV\n"
        os.kill(wrapper.pid, signal.SIGRTMIN)
        assert wrapper.stdout.read() == "end\n"
        assert wrapper.wait() == 0


def test_the_command_keeps_the_terminal_and_gets_ctrl_c_once(tmp_path):
    keyboard, terminal = pty.openpty()
    code = "assert os.tcgetpgrp(0) == os.getpgrp()\nprint(input(), flush=True)\n" + COUNT_SIGNALS
    with job(tmp_path, WRAP, *python(code), stdin=terminal,
             preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) as wrapper:
        os.write(keyboard, b"typed\n")
        assert wrapper.stdout.readline() == "typed\n"
        wrapper.stdout.readline()
        wait_until(lambda: "dprof-witness" in living_in(tmp_path).values(), "the witness")
        os.write(keyboard, b"\x03")
        assert wrapper.stdout.readline() == "SIGINT\n"
        os.kill(wrapper.pid, signal.SIGRTMIN)
        assert wrapper.stdout.read() == "end\n"
    os.close(keyboard)
    os.close(terminal)


def test_stops_with_the_job_but_not_with_the_command_alone(tmp_path):
    with job(tmp_path, WRAP, *python(COUNT_SIGNALS), start_new_session=False,
             preexec_fn=os.setpgrp) as wrapper:
        command = int(wrapper.stdout.readline())
        os.killpg(wrapper.pid, signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(wrapper.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        os.killpg(wrapper.pid, signal.SIGCONT)
        os.kill(wrapper.pid, signal.SIGUSR1)
        assert wrapper.stdout.readline() == "SIGUSR1\n"

        os.kill(command, signal.SIGSTOP)
        wait_until(lambda: state_of(command) == "T", "the command to stop")
        os.kill(command, signal.SIGCONT)
        os.kill(command, signal.SIGRTMIN)
        assert wrapper.wait(60) == 0


def test_the_command_survives_its_wrapper_and_nothing_is_left_behind(tmp_path):
    code = "steps_until('go')\nfor _ in range(1000): nvtx.push(b'late'); nvtx.pop()\nprint('done')"
    with job(tmp_path, WRAP, "-o", "run.dprof", *python(code)) as wrapper:
        wait_until(lambda: any(map(ranges, processes(tmp_path / "run.dprof"))), "a stored step")
        wrapper.kill()
        wrapper.wait()
        (tmp_path / "go").touch()
        assert wrapper.stdout.read() == "done\n"
        wait_until(lambda: not living_in(tmp_path), "every process to leave")
    [rank] = processes(tmp_path / "run.dprof")
    assert rank["endings"] == [] and ranges(rank)[0] == "step 0"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["go", "run.dprof"]


def test_a_crash_of_the_recording_does_not_end_the_job(tmp_path):
    tgkill = {"x86_64": 234, "aarch64": 131}[platform.machine()]
    with job(tmp_path, WRAP, *python("steps_until('go')\nsys.exit(5)")) as wrapper:
        assert "recording into" in wrapper.stderr.readline()
        threads = sorted(int(path.name) for path in Path(f"/proc/{wrapper.pid}/task").iterdir())
        for thread in threads:
            if thread != wrapper.pid:
                ctypes.CDLL(None).syscall(tgkill, wrapper.pid, thread, signal.SIGSEGV)
        assert "the recording crashed" in wrapper.stderr.readline()
        (tmp_path / "go").touch()
        assert wrapper.wait(60) == 5


def test_the_wrapper_leaves_its_ranks_core(tmp_path):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("there is only one core")
    code = "print(len(os.sched_getaffinity(0)), flush=True)\ninput()"
    with job(tmp_path, WRAP, *python(code),
             preexec_fn=lambda: os.sched_setaffinity(0, {min(cores)})) as wrapper:
        assert wrapper.stdout.readline() == "1\n"
        wait_until(lambda: os.sched_getaffinity(wrapper.pid) >= cores, "the wrapper to unbind")


def test_forked_children_are_helpers_and_duplicate_nothing(tmp_path):
    recorded = int(wrap(tmp_path, TOOLS / "busy-ranges", "fork").stdout)
    [rank] = processes(tmp_path / "run.dprof")
    assert sorted(ranges(rank)) == sorted(["first", *(f"range {n}" for n in range(recorded))])
    helpers = processes(tmp_path / "run.dprof", "helper")
    assert [(helper["rank"], ranges(helper)) for helper in helpers] == [(0, ["child"])] * 100


def test_a_library_that_the_user_preloads_stays(tmp_path):
    library = TOOLS / "libnvtx_caller.so"
    done = wrap(tmp_path, "-e", f"LD_PRELOAD={library},GPUS=0,1", sys.executable, "-c",
                "import ctypes, os; ctypes.CDLL(None).push; print(os.environ['GPUS'])")
    assert done.stdout == "0,1\n"


@pytest.mark.parametrize("words, status, named", [
    (["no-such-program"], 127, "no-such-program"),
    (["./data.txt"], 126, "Permission denied"),
    (["-o", "/proc/run.dprof", "touch", "ran"], 1, "/proc"),
    (["-o", "data.txt/run.dprof", "touch", "ran"], 1, "data.txt"),
    (["-o", "run%z", "touch", "ran"], 2, "%q{VAR}"),
    (["--outptu", "x", "touch", "ran"], 2, "--output"),
    (["-t", "cuda,nvxt", "touch", "ran"], 2, "nvxt"),
    (["-d", "soon", "touch", "ran"], 2, "--duration"),
    (["--max-size", "lots", "touch", "ran"], 2, "--max-size"),
    (["--iterations", "9-5", "touch", "ran"], 2, "--iterations"),
    (["-c", "nvtx", "touch", "ran"], 2, "-p"),
    (["-c", "nvtx", "-p", "a", "--capture-range-end", "repeat:0", "touch", "ran"], 2, "repeat:0"),
    (["-c", "cudaProfilerApi", "-t", "nvtx", "touch", "ran"], 2, "add cuda"),
    (["--kill", "gently", "touch", "ran"], 2, "--kill"),
    (["--nccl-trace", "proxy", "touch", "ran"], 2, "proxy-op"),
    ([], 2, "COMMAND")])
def test_a_mistake_gets_one_line_and_leaves_nothing(tmp_path, words, status, named):
    (tmp_path / "data.txt").touch()
    done = run(WRAP, *words, cwd=tmp_path, status=status)
    [line] = done.stderr.splitlines()
    assert line.startswith("dprof-wrap: ") and named in line
    assert done.stdout == "" and [path.name for path in tmp_path.iterdir()] == ["data.txt"]


def test_a_mistake_of_every_rank_is_told_once(tmp_path):
    done = run(*mpirun(3), WRAP, "--no-such-flag", "true", cwd=tmp_path, status=2,
               env=environment(OMPI_MCA_odls_base_sigkill_timeout=0))
    assert done.stderr.count("unknown option --no-such-flag") == 1
