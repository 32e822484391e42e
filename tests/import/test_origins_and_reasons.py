"""Imported traces give kernels their origins, and stragglers their reasons and lines."""

import json

import pytest
from exported import exported
from harness import dprof, findings, report, stats

STEP_US = 40_000
OPERATORS = {"aten::mm": "gemm", "aten::gelu": "elementwise", "aten::add": "elementwise"}


def rank_events(rows=64, times_us=(4000, 2000, 2000), grid=64, shapes=True, decode_us=100,
                tile=""):
    """Each step has a Python function, three operators, a backward one and an all-reduce."""
    events = []

    def add(category, name, start, length, tid=1, **args):
        lane = {"pid": 0, "tid": args["stream"]} if "stream" in args else {"pid": 1, "tid": tid}
        events.append({"ph": "X", "cat": category, "name": name, **lane, "ts": start, "dur": length,
                       "args": args})

    def launch(name, at, start, end, tid=1, **args):
        correlation = len(events) + 1
        add("cuda_runtime", "cudaLaunchKernel", at, 5, tid, correlation=correlation)
        add("kernel", name, start, end - start, correlation=correlation, device=0, stream=7,
            block=[128, 1, 1], **{"grid": [grid, 1, 1], **args})

    inputs = {"Input Dims": [[rows, 32], [], [[3], [4, 2]]],
              "Input type": ["c10::BFloat16", "Scalar", "TensorList"]} if shapes else {}
    for step in range(8):
        start = 1_000_000 + step * STEP_US
        add("user_annotation", f"ProfilerStep#{step}", start, STEP_US - 10)
        add("python_function", "train.py(5): main", start + 1, STEP_US - 20)
        add("python_function", "data.py(88): decode", start + 10, decode_us)
        add("python_function", "<built-in function sleep>", start + 11, decode_us - 2)
        host = start + decode_us + 20
        gpu = host + 50
        add("python_function", "nn.Module: Block_0", host, 100)
        add("python_function", "nn.Module: Linear_0", host + 1, 28)
        for index, ((operator, kernel), time_us) in enumerate(zip(OPERATORS.items(), times_us)):
            at = host + 2 + 30 * index
            add("cpu_op", "aten::linear", at, 25)
            add("cpu_op", operator, at + 1, 20, **inputs, **{"Sequence number": 3 * step + index})
            launch(kernel + tile, at + 5, gpu, gpu := gpu + time_us)
        node = {"Sequence number": 3 * step}
        add("cpu_op", "autograd::engine::evaluate_function: MmBackward0", host + 110, 30, 2, **node)
        add("cpu_op", "MmBackward0", host + 111, 28, 2, **node)
        add("cpu_op", "aten::mm", host + 112, 20, 2, **inputs)
        launch("gemm" + tile, host + 115, gpu, gpu := gpu + times_us[0], tid=2)
        launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", host + 150, gpu, start + STEP_US - 200,
               grid=[1, 1, 1], **{"Collective name": "allreduce", "In msg nelems": 8,
                                  "dtype": "Float",
                                  "Out msg nelems": 8, "Group size": 4, "Process Group Name": "0",
                                  "Process Group Ranks": "[0, 1, 2, 3]"})
        add("cuda_runtime", "cudaDeviceSynchronize", host + 160, start + STEP_US - 350 - host,
            correlation=0)
    return events


def write_job(folder, late=None, **usual):
    """Rank 1 differs by `late`. The files list their events backwards."""
    folder.mkdir(exist_ok=True)
    for rank in range(4):
        events = rank_events(**{**usual, **(late or {} if rank == 1 else {})})
        (folder / f"rank{rank}.json").write_text(json.dumps({
            "distributedInfo": {"rank": rank, "world_size": 4}, "host_name": "node",
            "traceEvents": events[::-1]}))
    return folder


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_kernel_has_its_innermost_operator_and_its_forward_module(tmp_path, is_saved):
    source = write_job(tmp_path / "traces")
    if is_saved:
        dprof("import", source, "-o", source := tmp_path / "run.dprof")
    shapes = "bfloat16[64,32], [3], [4,2]"
    assert exported(source)("SELECT name, module, operator, shapes, is_backward FROM kernels "
                            "WHERE rank = 0 ORDER BY start_ns LIMIT 4") == [
        ("gemm", "Block_0.Linear_0", "aten::mm", shapes, 0),
        ("elementwise", "Block_0", "aten::gelu", shapes, 0),
        ("elementwise", "Block_0", "aten::add", shapes, 0),
        ("gemm", "Block_0.Linear_0", "aten::mm", shapes, 1)]


def test_stats_tell_kernels_of_one_name_apart(tmp_path):
    source = write_job(tmp_path, times_us=(4000, 2000, 500))
    rows = {(row["Name"], row["Operator"]): int(row["GPU Time (ns)"])
            for row in stats(source, "kernel_operator_sum")}
    assert rows["elementwise", "aten::gelu"] == 4 * 8 * 2_000_000
    assert rows["elementwise", "aten::add"] == 4 * 8 * 500_000


SLOWER = {"times_us": (12000, 6000, 6000)}


@pytest.mark.parametrize("usual, late, reason, words", [
    ({}, {**SLOWER, "rows": 192}, "more_work", "gets bfloat16[192,32], against bfloat16[64,32]"),
    ({}, SLOWER, "slower_device", "the same shapes take 200% longer"),
    ({}, {**SLOWER, "grid": 128}, "slower_device", "the same shapes"),
    ({"shapes": False}, {**SLOWER, "grid": 192}, "more_work", "3.0 times as many threads"),
    # The same grid can do more work, and one operator's time can depend on its tensors' values.
    ({"shapes": False}, SLOWER, None, "fixing it"),
    ({"shapes": False}, {**SLOWER, "grid": 128, "tile": "_small"}, None, "fixing it"),
    ({}, {"times_us": (4000, 18000, 2000)}, None, "in `aten::gelu` of `Block_0`"),
])
def test_more_work_is_told_from_a_slower_device(tmp_path, usual, late, reason, words):
    (found,) = findings(report(write_job(tmp_path, late, **usual)), "straggler")
    assert (found["ranks"], found["cause"], found["reason"]) == ([1], "gpu", reason)
    assert words in found["message"]
    assert found["advice"].startswith("Either") == (reason is None)


def test_a_late_host_is_named_by_its_imported_frame(tmp_path):
    (found,) = findings(report(write_job(tmp_path, {"decode_us": 20_100})), "straggler")
    where, message = found["where"], found["message"]
    assert (where["file"], where["line"], where["function"]) == ("data.py", 88, "decode")
    assert "data.py:88, in `decode`, calling `sleep`, takes 20.1 ms there and 100 µs" in message


def test_diff_names_the_module_and_the_operator_that_changed(tmp_path):
    runs = write_job(tmp_path / "a"), write_job(tmp_path / "b", times_us=(4000, 9000, 2000))
    changes = json.loads(dprof("diff", "--format", "json", *runs).stdout)
    gelu = next(row for row in changes["operators"] if row["name"] == "aten::gelu")
    assert (gelu["time_ns"]["a"], gelu["time_ns"]["b"]) == (2_000_000, 9_000_000)
    assert [row["name"] for row in changes["modules"] if row["name"]][0] == "Block_0"
    assert "elementwise (aten::gelu)" in dprof("diff", *runs).stdout
