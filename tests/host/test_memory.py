"""Memory readings from the hook: real PyTorch, with a fake of its allocator for CUDA."""

from pathlib import Path

import pytest
from exported import exported
from frameworks import frameworks_environment, frameworks_python
from harness import TOOLS, built, dprof, findings, report, stats
from wrapped import wrap

MODEL = Path(__file__).parent / "allocating_model.py"
MIB = 1 << 20


def record(folder, fault, status=0):
    allocator = built(TOOLS / "fake_allocator" / "libc10_cuda.so.1")
    wrap(folder, frameworks_python(), MODEL, fault, status=status,
         env=frameworks_environment(FAKE_ALLOCATOR=allocator))
    return folder / "run.dprof"


def text_of(run_directory):
    return " ".join(dprof("report", run_directory).stdout.split())


@pytest.fixture(scope="module")
def caught(tmp_path_factory):
    return record(tmp_path_factory.mktemp("caught"), "caught")


def test_the_peak_has_its_phase_module_and_operator(caught):
    (rank,) = report(caught)["memory"]["ranks"]
    assert (rank["peak_bytes"], rank["capacity_bytes"]) == (170 * MIB, 1000 * MIB)
    place = rank["peak_at"]
    assert (place["phase"], place["module"], place["operator"], place["is_inferred"]) == (
        "backward", "1", "test::release", False)
    assert rank["peak_by_phase"]["forward"] == 130 * MIB
    assert "peak 170 MiB on rank 0, in the backward pass, in `1` (test::release)" in text_of(caught)


def test_the_tables_have_the_readings(caught):
    by_phase = {row["Phase"]: row for row in stats(caught, "gpu_memory_sum")}
    assert (by_phase["backward"]["Module"], by_phase["other"]["Out of Memory"]) == ("1", "2")
    assert exported(caught)("SELECT max(peak_bytes) FROM memory_readings WHERE phase = 'forward'"
                            ) == [(130 * MIB,)]
    assert [each["ranks"][0]["memory"]["peak_bytes"]
            for each in report(caught)["iterations"]] == 24 * [170 * MIB]


def test_a_caught_error_is_told_but_is_no_finding(caught):
    result = report(caught)
    (error,) = result["memory"]["errors"]
    assert (error["outcome"], error["count"], error["at"]["iteration"]) == ("caught", 2, 16)
    assert findings(result, "out_of_memory") == findings(result, "memory_growth") == []
    assert "Rank 0 caught 2 out-of-memory errors from allocating_model.py" in text_of(caught)


def test_a_fatal_error_has_its_line_and_what_held_the_memory(tmp_path):
    result = report(record(tmp_path, "fatal", status=1))
    finding = result["findings"][0]
    assert (finding["kind"], finding["cause"], finding["ranks"]) == ("out_of_memory", "fatal", [0])
    assert MODEL.read_text().splitlines()[finding["where"]["line"] - 1].endswith("# raises")
    assert "in iteration 20" in finding["message"] and "in the backward pass" in finding["message"]
    assert not any("should say why" in spot["message"] for spot in result["blind_spots"])
    assert result["memory"]["errors"][0]["holders"] == {
        "parameters": 3 * MIB, "gradients": 3 * MIB, "optimizer_state": 3 * MIB,
        "other": 111 * MIB}


def test_a_leak_is_named_with_when_it_runs_out(tmp_path):
    result = report(record(tmp_path, "leak"))
    (leak,) = findings(result, "memory_growth")
    assert "grows by 4.00 MiB a step" in leak["message"]
    peak = 170 + 23 * 4
    assert result["memory"]["ranks"][0]["growth"]["steps_left"] == (1000 - peak) // 4


def test_the_module_of_a_later_peak_is_marked_as_inferred(tmp_path):
    (rank,) = report(record(tmp_path, "long_batch"))["memory"]["ranks"]
    assert rank["peak_bytes"] == 190 * MIB
    assert rank["peak_at"] == {"iteration": 20, "phase": "backward", "module": "1",
                               "operator": "test::release", "shapes": None, "is_inferred": True}


def test_a_compiled_model_keeps_its_whole_graph(tmp_path):
    assert report(record(tmp_path, "compiled"))["memory"]["ranks"][0]["peak_bytes"] == 170 * MIB


def test_another_allocator_is_said_to_be_unseen(tmp_path):
    unavailable = report(record(tmp_path, "other_allocator"))["quality"]["unavailable"]
    assert "cudaMallocAsync" in {row["source"]: row["reason"] for row in unavailable}["gpu_memory"]
