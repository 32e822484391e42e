"""Runs a script of tests/frameworks/jobs on several ranks, with dprof or without."""

import contextlib
import json
import os
import sys
from dataclasses import dataclass

from frameworks import frameworks_environment, frameworks_python
from gpu_host import nccl_environment
from harness import SOURCE, WRAP, free_port
from wrapped import job

JOBS = SOURCE / "tests" / "frameworks" / "jobs"
STEPS = 12
# For every traced job, as in DPROF_MATRIX_OPTIONS=--gpu-counters.
EXTRA_OPTIONS = os.environ.get("DPROF_MATRIX_OPTIONS", "").split()


@dataclass
class Testbed:
    device: str
    python: str
    variables: dict

    def run(self, folder, script, ranks, *arguments, wrapper=(), **variables):
        """What each rank printed as its result. Every rank must end with status 0."""
        folder.mkdir()
        shared = {
            "DEVICE": self.device, "STEPS": STEPS, "WORLD_SIZE": ranks, "LOCAL_RANK": 0,
            "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "HF_HUB_OFFLINE": 1,
            "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": 100 // ranks,
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            # Compilers choose kernels by timing them. A later run takes the choices of the first.
            "TORCHINDUCTOR_CACHE_DIR": folder.parent / "inductor",
            "JAX_COMPILATION_CACHE_DIR": folder.parent / "xla",
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0, **variables}
        logs = [folder / f"rank-{rank}.log" for rank in range(ranks)]
        with contextlib.ExitStack() as stack:
            processes = []
            for rank, log in enumerate(logs):
                own = {**shared, "RANK": rank, "NCCL_HOSTID": f"host{rank}"}
                output = stack.enter_context(log.open("w"))
                processes.append(stack.enter_context(job(
                    folder, *wrapper, self.python, JOBS / f"{script}.py", *arguments,
                    stdout=output, stderr=output,
                    env={**self.variables, **{name: str(value) for name, value in own.items()}})))
            for process, log in zip(processes, logs):
                assert process.wait() == 0, log.read_text()[-5000:]
        return [result_in(log) for log in logs]

    def run_traced(self, folder, *words, options=(), **variables):
        """The same under dprof-wrap, which records into run.dprof in the folder."""
        wrapper = [WRAP, "-o", "run.dprof", *EXTRA_OPTIONS, *options]
        return self.run(folder, *words, wrapper=wrapper, **variables)


def cpu_testbed():
    return Testbed("cpu", frameworks_python(), frameworks_environment())


def gpu_testbed(mps_variables):
    """The frameworks are those of the Python that runs the tests."""
    return Testbed("cuda", sys.executable, nccl_environment(**mps_variables))


def result_in(log):
    (line,) = [line for line in log.read_text().splitlines() if line.startswith("RESULT ")]
    return json.loads(line.removeprefix("RESULT "))
