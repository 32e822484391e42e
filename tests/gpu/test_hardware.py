"""Hardware counters and the PyTorch hook against known loads, on a real GPU."""

import json
import sys
from pathlib import Path

import pytest
from gpu_host import needs_gpu, nccl_environment, torchrun
from harness import WRAP, report, run, stats

LOAD = Path(__file__).with_name("hardware_load.py")
PYTHON = sys.executable
GIB = 2**30


pytestmark = needs_gpu


def trace(tmp_path, load, *options, python=(PYTHON,)):
    """Also prints what a failure would be debugged with."""
    pytest.importorskip("torch")
    output = tmp_path / f"{load}.dprof"
    done = run(WRAP, "-o", output, "--report", "false", *options, *python, LOAD, load,
               env=nccl_environment())
    result = report(output)
    for key in ("links", "gpus", "traffic", "transfer_sizes", "quality"):
        print(load, key, json.dumps(result[key]))
    return output, result, done.stdout


def test_pcie_bytes_match_a_known_copy(tmp_path):
    output, result, _ = trace(tmp_path, "copy")
    print([row for row in stats(output, "counter_sum") if "pcie" in row["Port"]])
    link = max((link for link in result["links"] if link["kind"] == "pcie"),
               key=lambda link: link["rx_bytes"])
    # Headers add up to a quarter, and each direction carries the other's requests.
    assert 0.95 * 40 * GIB <= link["rx_bytes"] <= 1.35 * 40 * GIB
    assert 0.95 * 10 * GIB <= link["tx_bytes"] <= 2 * 10 * GIB


def test_gpu_metrics_follow_the_load(tmp_path):
    peaks = {}
    for load in ("idle", "compute"):
        output, result, _ = trace(tmp_path, load)
        [gpu] = [gpu for gpu in result["gpus"] if gpu["ranks"] == [0]]
        rows = [row for row in stats(output, "counter_sum") if row["Port"] == gpu["port"]]
        print(load, [(row["Metric"], row["Samples"], row["Avg"], row["Max"]) for row in rows])
        peaks[load] = {row["Metric"]: float(row["Max"]) for row in rows}
    for metric in {"gpu_busy_pct", "sm_active_pct", "tensor_active_pct"} & peaks["idle"].keys():
        assert peaks["compute"][metric] > peaks["idle"][metric] + 30, metric
    assert peaks["compute"]["memory_used_bytes"] > peaks["idle"]["memory_used_bytes"] + 2**28


@pytest.mark.parametrize("depth", ["proxy-op", "proxy-step"])
def test_bytes_between_peers_match_the_collectives(tmp_path, depth):
    _, result, _ = trace(tmp_path, "collectives", "--nccl-trace", depth, python=torchrun(2))
    sent = {(pair["sender"], pair["receiver"]): pair["bytes"] for pair in result["traffic"]}
    assert sent == pytest.approx({(0, 1): 320 * 2**20, (1, 0): 320 * 2**20}, rel=0.01)


def test_pytorch_gets_phases_iterations_and_python_frames(tmp_path):
    output, result, _ = trace(tmp_path, "train", "--sample", "process-tree")
    counts = {row["Range"].split(":")[-1]: int(row["Instances"])
              for row in stats(output, "nvtx_sum")}
    functions = [row["Name"] for row in stats(output, "cpu_sample_sum")]
    print(counts, functions[:20], [name for name in functions if name.endswith(".py)")][:20])
    assert (counts["forward"], counts["backward"], counts["optimizer"]) == (12, 6, 6)
    assert len(result["iterations"]) == 6 and len(result["ranks"]) == 1
    if sys.version_info >= (3, 12):
        assert "train (hardware_load.py)" in functions


def test_the_hook_changes_nothing_that_torch_compile_does(tmp_path):
    assert trace(tmp_path, "compiled")[2] == run(
        PYTHON, LOAD, "compiled", env=nccl_environment()).stdout
