"""The framework matrix: a job cannot tell that dprof is there, and dprof misses none of it.

Each job runs traced and untraced: on the CPU with Gloo, and on a GPU with NCCL under MPS.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import report, stats
from matrix import STEPS


def run_both_ways(testbed, folder, *job, **options):
    """The ranks' results, which must be the same with dprof as without, and dprof's report."""
    traced = testbed.run_traced(folder / "traced", *job, **options)
    options.pop("options", None)
    assert traced == testbed.run(folder / "untraced", *job, **options)
    for rank in traced:
        assert len(set(rank["losses"])) >= STEPS and all(map(math.isfinite, rank["losses"]))
    return traced, report(folder / "traced" / "run.dprof")


def assert_whole(result, ranks, testbed):
    assert [(row["rank"], row["complete"]) for row in result["ranks"]] == [
        (rank, True) for rank in range(ranks)]
    assert result["quality"]["lost_events"] == 0
    if testbed.device == "cuda":
        assert result["quality"]["warnings"] == []
        assert all(row["totals"]["compute_ns"] > 0 for row in result["ranks"])
        assert result["collectives"]["matched"] >= STEPS
        assert result["collectives"]["partial"] == result["collectives"]["unmatched"] == 0
        assert not [each for each in result["findings"] if "time slices" in each["message"]]


@pytest.mark.parametrize("ranks", [2, 4])
def test_jax_runs_ten_times_of_ten(gpu, ranks, tmp_path):
    untraced = gpu.run(tmp_path / "untraced", "jax_data_parallel", ranks)

    def attempt(number):
        folder = tmp_path / f"traced-{number}"
        assert gpu.run_traced(folder, "jax_data_parallel", ranks) == untraced
        assert_whole(report(folder / "run.dprof"), ranks, gpu)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(attempt, range(10)))


@pytest.mark.parametrize("script", [
    "ddp", "fsdp_tp", "pipeline", "all_to_all", "compiled", "transformers_trainer",
    "lightning_trainer"])
def test_pytorch_training_is_unharmed_and_whole(testbed, script, tmp_path):
    ranks = 4 if testbed.device == "cuda" or script == "fsdp_tp" else 2
    _, result = run_both_ways(testbed, tmp_path, script, ranks)
    assert_whole(result, ranks, testbed)
    assert len(result["iterations"]) == STEPS


def test_graph_launched_decoding_is_unharmed_and_whole(gpu, tmp_path):
    _, result = run_both_ways(gpu, tmp_path, "decoding", 4)
    assert_whole(result, 4, gpu)
    assert 3 * STEPS in [row["count"] for row in result["operations"]]


def test_jax_is_unharmed_and_whole(testbed, tmp_path):
    _, result = run_both_ways(testbed, tmp_path, "jax_data_parallel", 2)
    if testbed.device == "cuda":
        assert_whole(result, 2, testbed)


def instances(run_directory, kernel):
    return sum(int(row["Instances"]) for row in stats(run_directory, "cuda_gpu_kern_sum")
               if kernel in row["Name"])


def test_torch_profiler_gets_the_trace_that_it_gets_alone(testbed, tmp_path):
    results, result = run_both_ways(testbed, tmp_path, "torch_profiler", 2)
    assert_whole(result, 2, testbed)
    assert len(result["iterations"]) == STEPS
    if testbed.device == "cuda":
        for rank in results:
            assert [trace["kernels"] > 0 for trace in rank["traces"]] == [True] * 3
            assert [trace["misplaced_kernels"] for trace in rank["traces"]] == [0] * 3
            assert rank["length_ratio"] == 1
        assert instances(tmp_path / "traced" / "run.dprof", "sin_kernel") == 2 * 5


@pytest.mark.parametrize("options", [["--start-later", "true"], ["--mode", "sample"]])
def test_torch_profiler_works_outside_dprof_s_capture(gpu, options, tmp_path):
    results, _ = run_both_ways(gpu, tmp_path, "torch_profiler", 2, options=options)
    assert all(trace["kernels"] > 0 for rank in results for trace in rank["traces"])


def test_jax_s_profiler_gets_the_trace_that_it_gets_alone(gpu, tmp_path):
    results, result = run_both_ways(gpu, tmp_path, "jax_data_parallel", 2, "--profile")
    assert_whole(result, 2, gpu)
    assert result["quality"]["xla_ranges_withdrawn"] == 4
    for trace in (trace for rank in results for trace in rank["traces"]):
        assert [name for name in trace if "ncclDevKernel" in name and "of None" not in name]
    assert instances(tmp_path / "traced" / "run.dprof", "ncclDevKernel") >= 2 * (3 * STEPS + 6)
