"""On a GPU, with no flag: kernels have their modules and operators, and findings their lines."""

import json
import re
from collections import Counter

import pytest
from exported import exported
from harness import findings, report
from matrix import JOBS, STEPS


def line_of(fault):
    lines = (JOBS / "faulty.py").read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if text.endswith(f"# {fault}"))


def kernels(gpu, folder, *job, columns, condition):
    gpu.run_traced(folder, *job)
    return exported(folder / "run.dprof")(
        f"SELECT {columns} FROM kernels WHERE rank = 0 AND {condition}")


def sizes_in(shapes):
    return [json.loads(sizes) for sizes in re.findall(r"\[[\d,]+\]", shapes or "")]


def test_operators_and_shapes_agree_with_torch_profiler_s(gpu, tmp_path):
    (result,) = gpu.run_traced(tmp_path / "job", "profiled_model", 1)
    expected = Counter(str(launcher) for launcher in result["launchers"])
    query = exported(tmp_path / "job" / "run.dprof")
    assert len(expected) > 30
    for iteration, is_inferred in [(2, 0), (6, 1)]:
        rows = query("SELECT operator, shapes, origin_is_inferred, module, is_backward "
                     f"FROM kernels WHERE iteration = {iteration}")
        assert Counter(str([row[0], sizes_in(row[1])]) for row in rows) == expected
        assert {row[2] for row in rows} == {is_inferred}
        assert {("aten::mm", "2.linear1", 1), ("aten::addmm", "2.linear1", 0)} <= {
            (row[0], row[3], row[4]) for row in rows}


def test_a_kernel_in_a_graph_has_its_module(gpu, tmp_path):
    rows = kernels(gpu, tmp_path / "job", "decoding", 2, columns="module, operator, shapes",
                   condition="iteration = 5")
    assert ("1", "aten::gelu", "float32[8,512]") in rows
    assert ("c10d::allreduce_", "float32[8,128]") in [row[1:] for row in rows]


def test_a_compiled_kernel_has_its_fused_operators_and_shapes(gpu, tmp_path):
    rows = kernels(gpu, tmp_path / "job", "compiled", 2, columns="module, operator, shapes",
                   condition=f"iteration = {STEPS - 2} AND name LIKE 'triton%gelu%'")
    assert rows and all("gelu" in name and "[256,512]" in shapes for _, name, shapes in rows)
    assert {row[0] for row in rows} == {"Sequential"}


def test_jax_s_kernels_have_their_xla_operation(gpu, tmp_path):
    rows = kernels(gpu, tmp_path / "job", "jax_data_parallel", 2, columns="module, operator",
                   condition="iteration = 5")
    assert all(operator for _, operator in rows)
    assert len({operator for module, operator in rows if module == "jit_train_step"}) > 5


@pytest.mark.parametrize("fault, kind", [("item", "needless_sync"), ("checkpoint", "straggler")])
def test_a_fault_is_named_by_its_line(gpu, fault, kind, tmp_path):
    gpu.run_traced(tmp_path / "job", "faulty", 2, fault, REPEATS=512, STEPS=24)
    found = findings(report(tmp_path / "job" / "run.dprof"), kind)[0]
    assert (found["where"]["file"], found["where"]["line"]) == (
        str(JOBS / "faulty.py"), line_of(fault))


def test_a_larger_batch_is_more_work(gpu, tmp_path):
    gpu.run_traced(tmp_path / "job", "faulty", 4, "more_work", REPEATS=256)
    late = findings(report(tmp_path / "job" / "run.dprof"), "straggler")[0]
    assert (late["ranks"], late["cause"], late["reason"]) == ([1], "gpu", "more_work")


def test_a_rank_stuck_before_a_collective_is_named_by_its_line_while_it_lasts(gpu, tmp_path):
    folder = tmp_path / "job"
    gpu.run_traced(folder, "faulty", 2, "stuck", options=["--hang-timeout", "3"])
    notices = [line for line in (folder / "rank-0.log").read_text().splitlines() if "hang" in line]
    assert f"Rank 1 was last at faulty.py:{line_of('stuck')}" in " ".join(notices)
