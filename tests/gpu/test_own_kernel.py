"""A job that communicates in a kernel of its own, over CUDA IPC, with its ranks under MPS."""

import pytest
from gpu_host import mps_daemon, needs_gpu
from harness import TOOLS, WRAP, built, environment, findings, mpirun, report, run

pytestmark = needs_gpu


def test_the_late_rank_is_named(tmp_path):
    with mps_daemon() as variables:
        run(*mpirun(4), WRAP, "-o", "run.dprof", "--report", "false", built(TOOLS / "ipc_sum"), 2,
            cwd=tmp_path, env=environment(**variables))
    result = report(tmp_path / "run.dprof")
    (kernel,) = result["inferred_communication_kernels"]
    assert "blend" in kernel
    (straggler,) = findings(result, "straggler")
    assert (straggler["ranks"], straggler["cause"]) == ([2], "host")
    assert straggler["step_gain_ns"] == pytest.approx(30e6, rel=0.1)
