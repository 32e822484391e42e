"""Against the tables that AMD-AGI/TraceLens publishes beside its traces of an H100.

They are not part of the project. DPROF_TRACELENS names a copy of its folder tests/traces/h100.
"""

import ast
import collections
import csv
import os
import re
from pathlib import Path

import pytest
from harness import stats

FOLDER = Path(os.environ.get("DPROF_TRACELENS", "/nonexistent"))
TRACES = sorted(FOLDER.glob("*.json.gz"))
# Its tables have the operators that a model calls, and dprof's those that launch the kernels.
LAUNCHED_BY = {"aten::convolution": "aten::cudnn_convolution",
               "aten::_scaled_dot_product_flash_attention": "aten::_flash_attention_forward"}
TABLES = ["GEMM", "SDPA_fwd", "CONV_fwd"]


def key_of(operator, tensors):
    """Without a convolution's bias, and whichever way attention's heads are laid out."""
    tensors = [sizes for sizes in tensors if sizes][:2 if "convolution" in operator else 3]
    return operator, tuple(tuple(sorted(s) if "attention" in operator else s) for s in tensors)


def published(trace):
    sums = collections.defaultdict(collections.Counter)
    folder = trace.with_name(trace.name.replace(".json.gz", "_perf_report_csvs"))
    for table in filter(Path.exists, (folder / f"{name}.csv" for name in TABLES)):
        for row in csv.DictReader(table.open()):
            key = key_of(LAUNCHED_BY.get(row["name"], row["name"]),
                         ast.literal_eval(row["Input Dims_first"]))
            sums[key].update(flops=1e9 * float(row["GFLOPS_first"]) * int(row["name_count"]),
                             ns=1e3 * float(row["Kernel Time (µs)_sum"]))
    return sums


@pytest.mark.skipif(not TRACES, reason="DPROF_TRACELENS names no folder of TraceLens's traces")
@pytest.mark.parametrize("trace", TRACES or [None], ids=lambda path: path and path.name[:12])
def test_flops_and_gpu_time_of_every_product_agree_within_one_percent(trace):
    ours = collections.defaultdict(collections.Counter)
    for row in stats(trace, "operator_gpu_sum"):
        tensors = [ast.literal_eval(sizes) for sizes in re.findall(r"\[[\d,]*\]", row["Shapes"])]
        ours[key_of(row["Operator"], tensors)].update(
            flops=int(row["FLOPs"] or 0), ns=int(row["GPU Time (ns)"]))
    # Its convolutions include the kernel that adds the bias, which is an `add_` of its own here.
    for (operator, tensors), convolution in ours.items():
        if operator == "aten::cudnn_convolution":
            convolution["ns"] += sum(
                figures["ns"] for (name, added), figures in ours.items()
                if name == "aten::add_" and added[1:] == ((1, tensors[1][0], 1, 1),))
    theirs = published(trace)
    assert theirs
    for key, figures in theirs.items():
        assert dict(ours[key]) == pytest.approx(dict(figures), rel=0.01), key
