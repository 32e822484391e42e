"""What the live checks need of a machine: a GPU, which several NCCL ranks then share."""

import contextlib
import functools
import glob
import os
import shutil
import subprocess
import sys
import tempfile

import pytest
from harness import SOURCE, environment, mpirun, run

PROGRAMS = SOURCE / "tests" / "gpu" / "programs"

# NCCL lets ranks share a GPU if each poses as a host of its own. They then talk over loopback.
POSE_AS_HOST = ["sh", "-c", 'NCCL_HOSTID=host$OMPI_COMM_WORLD_RANK exec "$@"', "-"]


@functools.cache
def has_gpu():
    tool = shutil.which("nvidia-smi")
    return bool(tool) and b"GPU 0" in subprocess.run([tool, "-L"], capture_output=True).stdout


needs_gpu = pytest.mark.skipif(not has_gpu(), reason="there is no NVIDIA GPU")


@contextlib.contextmanager
def mps_daemon():
    """The variables that lead to an MPS daemon, under which ranks on one GPU run side by side."""
    if not has_gpu():
        pytest.skip("there is no NVIDIA GPU")
    if "CUDA_MPS_PIPE_DIRECTORY" in os.environ:
        yield {}
        return
    control = shutil.which("nvidia-cuda-mps-control") or pytest.skip("MPS is not on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        variables = {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        # The daemon would keep a pipe open for as long as it lives.
        run("sh", "-c", '"$0" -d >/dev/null 2>&1', control, env=environment(**variables))
        try:
            yield variables
        finally:
            run(control, input="quit\n", env=environment(**variables))


def nccl_environment(**extra):
    return environment(NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE=1, OMP_NUM_THREADS=1, **extra)


def nccl_ranks(count):
    return [*mpirun(count), *POSE_AS_HOST]


def torchrun(ranks):
    pytest.importorskip("torch")
    return [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", ranks, "--nnodes", 1,
            "--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]


def nsys():
    """Nsight Compute ships a copy too."""
    copies = [shutil.which("nsys"), *glob.glob("/opt/nvidia/nsight-compute/*/host/*/nsys")]
    return next(filter(None, copies), None) or pytest.skip("nsys is not installed")
