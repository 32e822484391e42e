"""--gpu-counters on a real GPU, against Nsight Compute's figures for the same kernels."""

import contextlib
import csv
import json
import shutil

import pytest
from gpu_host import mps_daemon, needs_gpu
from harness import dprof, report, stats
from matrix import gpu_testbed

# The counters are the whole GPU's, so these are no part of the matrix, whose jobs run side by side.
pytestmark = needs_gpu

METRICS = {
    "Occupancy (%)": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "Tensor (%)": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "DRAM (%)": "dram__throughput.avg.pct_of_peak_sustained_elapsed"}
KERNELS = ["nvjet", "elementwise", "same_bank", "padded_banks", "few_warps"]


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    pytest.importorskip("cupy")
    checks = json.loads(dprof("doctor", "--format", "json").stdout)["checks"]
    [check] = [check for check in checks if check["name"] == "gpu_counters"]
    if "administrators" in check["detail"]:
        pytest.skip(check["detail"])
    assert check["available"], check
    folder = tmp_path_factory.mktemp("counters") / "job"
    gpu_testbed({}).run_traced(folder, "counted_kernels", 1, options=["--gpu-counters"])
    return folder / "run.dprof"


def row_of(rows, kernel):
    return next(row for row in rows if kernel in row["Name"])


def test_the_figures_are_within_ten_points_of_ncus(counted, tmp_path):
    ncu = shutil.which("ncu") or pytest.skip("ncu is not on the PATH")
    gpu_testbed({}).run(tmp_path / "ncu", "counted_kernels", 1, "once", wrapper=[
        ncu, "--clock-control", "none", "--profile-from-start", "off", "--csv", "--log-file",
        tmp_path / "ncu.csv", "--metrics", ",".join(METRICS.values())])
    lines = (tmp_path / "ncu.csv").read_text().splitlines()
    theirs = list(csv.DictReader(line for line in lines if line.startswith('"')))
    ours = stats(counted, "kernel_counter_sum")
    for kernel in KERNELS:
        expected = {row["Metric Name"]: float(row["Metric Value"])
                    for row in theirs if kernel in row["Kernel Name"]}
        row = row_of(ours, kernel)
        assert row["Mixed"] == "no"
        for column, metric in METRICS.items():
            assert float(row[column]) == pytest.approx(expected[metric], abs=10), (kernel, column)


@pytest.mark.parametrize("daemon", [contextlib.nullcontext({}), mps_daemon()], ids=["alone", "mps"])
def test_bursts_never_come_between_kernels_that_wait_for_each_other(counted, daemon, tmp_path):
    with daemon as variables:
        results = gpu_testbed(variables).run_traced(
            tmp_path / "job", "waiting_kernels", 1, options=["--gpu-counters"])
    assert results == [{"gave_up": 0}]
    rows = stats(tmp_path / "job" / "run.dprof", "kernel_counter_sum")
    assert int(row_of(rows, "wait_for")["Samples"]) > 5000


def test_bank_conflicts_are_counted_and_named(counted):
    rows = stats(counted, "kernel_counter_sum")
    # Of 32 passes for each read, 31 are repeats.
    assert float(row_of(rows, "same_bank")["Bank Conflicts (%)"]) == pytest.approx(97, abs=3)
    assert float(row_of(rows, "padded_banks")["Bank Conflicts (%)"]) < 3
    [named] = [each for each in report(counted)["findings"] if "bank conflicts" in each["message"]]
    assert "same_bank" in named["message"]
