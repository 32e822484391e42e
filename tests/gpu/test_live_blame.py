"""Blame on a real GPU. Its ranks share it, so this tests who is named and not the gain."""

import pytest
from gpu_host import nccl_environment, nccl_ranks, needs_gpu
from harness import BIN, WRAP, built, findings, report, run

pytestmark = needs_gpu


@pytest.mark.parametrize("switches, expected", [
    ([], []),
    (["--late-rank", 2, "--late-ms", 100], [([2], "host")]),
    (["--late-rank", 3, "--late-ms", 100, "--graph"], [([3], "host")]),
    (["--slow-rank", 1], [([1], "gpu")]),
])
def test_the_planted_fault_is_blamed(switches, expected, tmp_path):
    run(*nccl_ranks(4), WRAP, "-o", "run.dprof", "--report", "false", built(BIN / "train"),
        "--steps", 6, *switches, cwd=tmp_path, env=nccl_environment())
    stragglers = findings(report(tmp_path / "run.dprof"), "straggler")
    assert [(each["ranks"], each["cause"]) for each in stragglers] == expected
    assert all("share a GPU" in each["message"] for each in stragglers)
