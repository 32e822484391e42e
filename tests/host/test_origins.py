"""Kernels get their module, operator and shapes: real PyTorch, launching on a fake CUDA."""

from pathlib import Path

import pytest
from collected import fakes_environment
from exported import exported
from frameworks import frameworks_environment, frameworks_python
from harness import report, stats
from wrapped import python, wrap

MODEL = Path(__file__).parent / "launching_model.py"
OTHERS = "int64[2], bfloat16[1,2,1,2,1,2]"
COLUMNS = "name, module, operator, shapes, is_backward, origin_is_inferred"


def record(folder, *command):
    fakes = fakes_environment(cuda=True)
    wrap(folder, frameworks_python(), *command, env=frameworks_environment(
        **{name: fakes[name] for name in ("PYTHONPATH", "DPROF_CUPTI")}))
    return folder / "run.dprof"


def kernels_of(run_directory):
    return exported(run_directory)(f"SELECT {COLUMNS} FROM kernels ORDER BY correlation, rowid")


def step(rows, inferred):
    shapes = rows and f"float32[{rows},4]"
    forward = [(kernel, f"layers.{layer}", "test::scale", shapes and f"{shapes}, {OTHERS}", 0,
                inferred) for layer in (0, 1) for kernel in ("scale_kernel", "scale_epilogue")]
    return forward + [("gradient_kernel", f"layers.{layer}", "test::scale_backward", shapes, 1,
                       inferred) for layer in (1, 0)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return record(tmp_path_factory.mktemp("trained"), MODEL, "train")


def test_the_first_steps_are_recorded_forward_and_backward(trained):
    assert kernels_of(trained)[:18] == 3 * step(8, inferred=0)


def test_later_steps_repeat_them(trained):
    kernels = kernels_of(trained)
    assert kernels[18:36] == 3 * step(8, inferred=1)
    assert kernels[-6:] == step(8, inferred=1)


def test_shapes_are_not_inferred_for_other_inputs(trained):
    assert kernels_of(trained)[36:42] == step(None, inferred=1)


def test_nothing_is_inferred_once_a_phase_takes_another_way(trained):
    detour = kernels_of(trained)[42:49]
    assert detour[0][0] == "detour_kernel"
    assert [row[1:] for row in detour[:5]] == 5 * [5 * (None,)]
    assert detour[5:] == step(8, inferred=1)[4:]


def test_the_model_s_inputs_are_recorded_in_every_step(trained):
    assert exported(trained)("SELECT module, shapes FROM model_inputs ORDER BY start_ns") == [
        ("Model", f"float32[{16 if number == 6 else 8},4]") for number in range(9)]


def test_stats_count_an_operator_s_calls_and_its_launches(trained):
    rows = {(row["Operator"], row["Shapes"]): (row["Instances"], row["Launches"])
            for row in stats(trained, "operator_gpu_sum")}
    assert rows["test::scale", f"float32[8,4], {OTHERS}"] == ("14", "28")
    assert {row["Module"] for row in stats(trained, "module_sum")} == {"", "layers.0", "layers.1"}


def test_a_graph_s_kernels_have_the_origins_of_its_capture(tmp_path):
    assert kernels_of(record(tmp_path, MODEL, "in_a_graph"))[-8:] == 2 * step(3, inferred=0)[:4]


def test_a_backward_pass_that_calls_the_engine_itself_is_a_phase(tmp_path):
    counts = {row["Range"]: row["Instances"]
              for row in stats(record(tmp_path, MODEL, "through_the_engine"), "nvtx_sum")}
    assert counts["pytorch:backward"] == "3"


def test_the_thread_that_runs_the_steps_is_sampled(tmp_path):
    rows = stats(record(tmp_path, MODEL, "on_a_thread"), "line_sum")
    functions = [row["Function"] for row in rows]
    assert "on_a_thread.<locals>.work" in functions


@pytest.mark.parametrize("change, operator, words", [
    ("origins.NEWEST_PYTORCH = (2, 0)", None, "not among the releases that dprof knows"),
    ("origins.LIST_PROBE = origins.NO_PROBE", "test::scale", "operators have no shapes")])
def test_an_unknown_pytorch_gives_less_detail_and_says_so(tmp_path, change, operator, words):
    run_directory = record(tmp_path, "-c", f"""
import runpy, sys
from _dprof import origins
{change}
sys.argv = ["", "train"]
runpy.run_path({str(MODEL)!r})""")
    assert kernels_of(run_directory)[0][:4] == ("scale_kernel", "layers.0", operator, None)
    unavailable = report(run_directory)["quality"]["unavailable"]
    reasons = {row["source"]: row["reason"] for row in unavailable}
    assert words in reasons["operators"]


def test_xla_s_ranges_give_kernels_their_operation(tmp_path):
    wrap(tmp_path, *python("""
from fakes import Cuda
cuda = Cuda()
nvtx.push(b"XlaModule:#hlo_module=jit_step,program_id=7#")
nvtx.push(b"Thunk:#name=jit(step)/add,hlo_op=fusion.3#")
cuda.launch("loop_add_fusion")
nvtx.pop()
nvtx.pop()
cuda.launch("outside")"""), env=fakes_environment(cuda=True))
    assert [row[:3] for row in kernels_of(tmp_path / "run.dprof")] == [
        ("loop_add_fusion", "jit_step", "fusion.3"), ("outside", None, None)]
