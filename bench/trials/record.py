"""Records trials. Each is a folder with two runs of one job: `control` and `faulty`."""

import contextlib
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, Mapping, NamedTuple, Sequence

from fault import (GO_ON, LATER_STEP_ENDS, LEAVE, MOST_STEPS, MOST_TURNS, RANKS, READY, RECORDING,
                   RUN, STEP_ENDS, TURN_STEPS, Fault, step_times_s)

HERE = Path(__file__).resolve().parent
MATRIX = HERE.parents[1] / "tests" / "frameworks" / "jobs"
# The ranks stand in for separate GPUs. If they filled this one, it would reach its power limit, and
# each rank would run faster while the others wait.
GPU_USED_PCT = 50
# Sizes that give steps of some tens of milliseconds on an eighth of an H100. Four trials at once
# must fit in its 80 GB.
GPU_JOBS: dict[str, dict[str, int]] = {
    "ddp": {"REPEATS": 128},
    "pipeline": {"REPEATS": 16, "HIDDEN": 32768},
    "all_to_all": {"REPEATS": 16, "HIDDEN": 16384},
    "fsdp_tp": {"REPEATS": 16, "HIDDEN": 8192},
    "decoding": {"REPEATS": 32, "HIDDEN": 131072},
    "compiled": {"REPEATS": 256},
    "transformers_trainer": {},
    "lightning_trainer": {},
    "jax_data_parallel": {},
}
MPI_SHAPES = ["all_reduce", "buckets", "halo", "solver", "rooted", "transpose"]
LOOPBACK = {
    "MASTER_ADDR": "127.0.0.1", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1",
    "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
GPU_TRIALS_AT_ONCE = 4
GPU_TURNS_S, CPU_TURNS_S = 7.0, 0.7
PATIENCE_S = 180
# Until the records of a step are in the run directory.
FLUSH_S = 1.0


class Job:
    """The processes of one run, which wait after their first step until `measure` is called."""

    def __init__(self, folder: Path, build: Path) -> None:
        folder.mkdir(parents=True)
        self.folder = folder
        self.wrapper = [str(build / "bin" / "dprof-wrap"), "-o", RECORDING, "--report", "false"]
        self.processes: list[subprocess.Popen[bytes]] = []

    def launch(self, command: list[str], variables: Mapping[str, object]) -> None:
        texts = {name: str(value) for name, value in variables.items()}
        with (self.folder / "log").open("a") as log:
            self.processes.append(subprocess.Popen(
                command, cwd=self.folder, env={**os.environ, **LOOPBACK, **texts},
                stdin=subprocess.DEVNULL, stdout=log, stderr=log))

    def wait_for(self, name: str) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not all((self.folder / name.format(rank=rank)).exists() for rank in range(RANKS)):
            if any(process.poll() for process in self.processes) or time.monotonic() > deadline:
                raise RuntimeError(f"a job failed or hung; see {self.folder / 'log'}")
            time.sleep(0.01)

    def measure(self, fault: Fault) -> None:
        fault.save(self.folder)
        self.wait_for(STEP_ENDS)

    def keep_recording(self) -> None:
        shutil.copytree(self.folder / RECORDING, self.folder / RUN)

    def measure_turns(self) -> None:
        (self.folder / GO_ON).touch()
        self.wait_for(LATER_STEP_ENDS)

    def release(self) -> None:
        (self.folder / GO_ON).touch()
        (self.folder / LEAVE).touch()

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.release()
        for process in self.processes:
            if error:
                process.terminate()
            process.wait()
        shutil.rmtree(self.folder / RECORDING, ignore_errors=True)


def draw_fault(seed: str, kinds: list[str]) -> Fault:
    dice = random.Random(seed)
    kind = dice.choice(kinds)
    return Fault(kind, sorted(dice.sample(range(RANKS), dice.choice([1, 1, 2]))),
                 share=dice.uniform(0.05, 0.5),
                 every=1 if kind == "multiprocessors" else dice.choice([1, 1, 3, 4]))


class Trial(NamedTuple):
    control: Job
    faulty: Job
    fault: Fault


def fit_to_job(fault: Fault, step_s: float, turns_s: float) -> None:
    if fault.kind != "multiprocessors":
        fault.delay_s = fault.share * step_s
        pairs_of_turns = round(turns_s / (2 * TURN_STEPS * step_s))
        fault.turns = min(1 + 2 * max(2, pairs_of_turns), MOST_TURNS)


def measure(trials: list[Trial], turns_s: float) -> None:
    """One job steps at a time. A fault is turned off and on for about `turns_s`."""
    jobs = [job for trial in trials for job in (trial.control, trial.faulty)]
    for job in jobs:
        job.wait_for(READY)
    for control, faulty, fault in trials:
        control.measure(Fault())
        fit_to_job(fault, statistics.median(step_times_s(control.folder)[2:]), turns_s)
        faulty.measure(fault)
    time.sleep(FLUSH_S)
    for job in jobs:
        job.keep_recording()
    for trial in trials:
        trial.faulty.measure_turns()
    for job in jobs:
        job.release()


def kinds_of_fault(script: str) -> list[str]:
    """The trainers leave their GPUs mostly idle, so a smaller share of one would cost nothing."""
    on_gpu = ([] if script.startswith("jax") else ["kernel"] if script.endswith("trainer")
              else ["kernel", "multiprocessors"])
    return ["sleep", "spin", *on_gpu]


def launch_on_gpu(job: Job, script: str, fault: Fault, caches: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    for rank in range(RANKS):
        loses = fault.share if fault.kind == "multiprocessors" and rank in fault.ranks else 0
        command = [sys.executable, str(HERE / "gpu_rank.py"), str(MATRIX / f"{script}.py")]
        job.launch(job.wrapper + command, {
            **GPU_JOBS[script], "DEVICE": "cuda", "STEPS": MOST_STEPS, "RANK": rank,
            "LOCAL_RANK": 0, "WORLD_SIZE": RANKS, "MASTER_PORT": port, "NCCL_HOSTID": f"host{rank}",
            "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": round(GPU_USED_PCT / RANKS / (1 + loses), 1),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": 1,
            "TORCHINDUCTOR_CACHE_DIR": caches, "JAX_COMPILATION_CACHE_DIR": caches,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0})


@contextlib.contextmanager
def under_mps() -> Iterator[Path]:
    """Gives a scratch folder too."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CUDA_MPS_PIPE_DIRECTORY=folder, CUDA_MPS_LOG_DIRECTORY=folder)
        subprocess.run(["nvidia-cuda-mps-control", "-d"], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["nvidia-cuda-mps-control"], input=b"quit\n", check=True)


def record_gpu_trials(build: Path, folder: Path, numbers: Sequence[int]) -> None:
    with under_mps() as scratch:
        for first in range(0, len(numbers), GPU_TRIALS_AT_ONCE):
            with contextlib.ExitStack() as running:
                trials = []
                for number in numbers[first:first + GPU_TRIALS_AT_ONCE]:
                    script = list(GPU_JOBS)[number % len(GPU_JOBS)]
                    fault = draw_fault(f"gpu {number}", kinds_of_fault(script))
                    pair = [running.enter_context(
                        Job(folder / f"gpu-{number:03}-{script}" / name, build))
                        for name in ("control", "faulty")]
                    for job, planted in zip(pair, (Fault(), fault)):
                        launch_on_gpu(job, script, planted, scratch / "caches")
                    trials.append(Trial(pair[0], pair[1], fault))
                measure(trials, GPU_TURNS_S)


def record_cpu_trial(work: str, build: Path, folder: Path, number: int) -> None:
    shape = MPI_SHAPES[number // 2 % len(MPI_SHAPES)]
    trial = folder / f"{work}-{number:03}-{shape}"
    with Job(trial / "control", build) as control, Job(trial / "faulty", build) as faulty:
        for job in control, faulty:
            # Two that start at once can both fail to make the folder that they would share.
            job.launch(["mpirun", "--oversubscribe", "--bind-to", "none", "-np", str(RANKS),
                        *job.wrapper, sys.executable, str(HERE / "mpi_rank.py"), shape, work],
                       {"OMPI_MCA_orte_tmpdir_base": job.folder})
        fault = draw_fault(f"cpu {number}", ["sleep", "spin"])
        measure([Trial(control, faulty, fault)], CPU_TURNS_S)


def record_cpu_trials(work: str, build: Path, folder: Path, numbers: Sequence[int]) -> None:
    """Trials run side by side, each with cores of its own: one for each rank and one for dprof."""
    cores = sorted(os.sched_getaffinity(0))
    lanes = max(1, len(cores) // (RANKS + 1))
    width = len(cores) // lanes

    def record_lane(lane: int) -> None:
        os.sched_setaffinity(0, cores[lane * width:][:width])
        for number in numbers[lane::lanes]:
            record_cpu_trial(work, build, folder, number)

    with ThreadPoolExecutor(lanes) as pool:
        list(pool.map(record_lane, range(lanes)))


def lacking(python_module: str, program: str) -> str | None:
    probe = subprocess.run([sys.executable, "-c", f"import {python_module}"], capture_output=True)
    return python_module if probe.returncode else None if shutil.which(program) else program


RECORDERS: dict[str, tuple[Callable[[Path, Path, Sequence[int]], None], str, str]] = {
    "gpu": (record_gpu_trials, "torch", "nvidia-cuda-mps-control"),
    "timed": (partial(record_cpu_trials, "timed"), "mpi4py", "mpirun"),
    "arithmetic": (partial(record_cpu_trials, "arithmetic"), "mpi4py", "mpirun")}
