"""What the live checks need of a machine: a GPU, which several NCCL ranks then share."""

import functools
import glob
import shutil
import subprocess
import sys

import pytest
from harness import SOURCE, environment, mpirun

PROGRAMS = SOURCE / "tests" / "gpu" / "programs"

# NCCL lets ranks share a GPU if each poses as a host of its own. They then talk over loopback.
POSE_AS_HOST = ["sh", "-c", 'NCCL_HOSTID=host$OMPI_COMM_WORLD_RANK exec "$@"', "-"]


@functools.cache
def has_gpu():
    tool = shutil.which("nvidia-smi")
    return bool(tool) and b"GPU 0" in subprocess.run([tool, "-L"], capture_output=True).stdout


needs_gpu = pytest.mark.skipif(not has_gpu(), reason="there is no NVIDIA GPU")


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
