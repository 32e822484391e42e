"""Launching ahead saves no more than the GPU idles."""

import json

import pytest
from harness import findings, report


def write_trace(path, pause_us):
    """Each step runs four kernels of 5 ms on streams of their own, and waits after each."""
    events = []
    period_us = 5020 + pause_us

    def add(category, name, start, length, tid=1, **args):
        events.append({"ph": "X", "cat": category, "name": name, "pid": int(tid == 1), "tid": tid,
                       "ts": 1_000_000 + start, "dur": length, "args": args})

    for number in range(40):
        start, stream = number * period_us, 7 + number % 4
        if number % 4 == 0:
            add("user_annotation", f"ProfilerStep#{number // 4}", start, 4 * period_us - 1)
        add("cuda_runtime", "cudaLaunchKernel", start + pause_us, 5, correlation=number + 1)
        add("kernel", "gemm", start + pause_us + 10, 5000, stream, correlation=number + 1,
            device=0, stream=stream)
        add("cuda_runtime", "cudaDeviceSynchronize", start + pause_us + 6, 5008, correlation=0)
    path.write_text(json.dumps({"traceEvents": events}))
    return path


def test_a_busy_gpu_gains_nothing_from_it(tmp_path):
    assert findings(report(write_trace(tmp_path / "trace.json", 1)), "needless_sync") == []


def test_an_idle_gpu_gains_its_idle_time_at_most(tmp_path):
    (found,) = findings(report(write_trace(tmp_path / "trace.json", 2000)), "needless_sync")
    assert found["step_gain_ns"] == pytest.approx(4 * 2_020_000, rel=0.3)
