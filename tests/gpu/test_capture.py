"""Capture control, rank finding and the doctor, on a real GPU."""

import json
import signal
import sys

import pytest
from gpu_host import nccl_environment, nccl_ranks, needs_gpu, torchrun
from harness import BIN, WRAP, built, dprof, findings, report, run, wait_until
from wrapped import job, levels, processes, ranges, wrap

pytestmark = needs_gpu

PROFILER_API = """
import torch
x = torch.zeros(8, device="cuda")
for launches in (3, 5, 7):
    for _ in range(100): x += 1
    torch.cuda.profiler.start()
    for _ in range(launches): x += 1
    torch.cuda.profiler.stop()
for _ in range(100): x += 1
torch.cuda.synchronize()
"""

SPAWN = """
import os, torch, torch.distributed as dist
def worker(rank):
    os.environ["NCCL_HOSTID"] = f"host{rank}"
    dist.init_process_group("nccl", init_method="file://" + os.path.abspath("store"), rank=rank,
                            world_size=2)
    for _ in range(5): dist.all_reduce(torch.ones(1024, device="cuda"))
    torch.cuda.synchronize()
    dist.destroy_process_group()
if __name__ == "__main__":
    torch.multiprocessing.spawn(worker, nprocs=2)
"""


def train(*flags):
    return [*nccl_ranks(2), WRAP, "-o", "run.dprof", "--report", "false", *flags,
            built(BIN / "train")]


def kernels(folder):
    return [rank["kernels"] for rank in processes(folder / "run.dprof")]


def test_profiler_api_keeps_exactly_the_kernels_launched_inside(tmp_path):
    pytest.importorskip("torch")
    wrap(tmp_path, "-c", "cudaProfilerApi", "--capture-range-end=repeat:2", sys.executable, "-c",
         PROFILER_API)
    assert kernels(tmp_path) == [3 + 5]


@pytest.mark.parametrize("switches", [[], ["--graph"]], ids=["eager", "graph"])
def test_iterations_keep_their_kernels_and_collectives(tmp_path, switches):
    counts = []
    for span in ("3-4", "3-8"):
        run(*train("-f", "true", "--iterations", span), "--steps", 12, *switches, cwd=tmp_path,
            env=nccl_environment())
        result = report(tmp_path / "run.dprof")
        assert result["collectives"]["partial"] == result["collectives"]["unmatched"] == 0
        matched = result["collectives"]["matched"]
        counts.append([len(result["iterations"]), matched, *kernels(tmp_path)])
    assert counts[0][0] == 2 and min(counts[0]) > 0
    assert counts[1] == [3 * count for count in counts[0]]


def test_three_start_stop_windows_around_graph_replays(tmp_path):
    directory = tmp_path / "run.dprof"
    with job(tmp_path, *train("--start-later", "true"), "--graph", "--steps", 1_000_000,
             env=nccl_environment()) as launcher:
        wait_until(lambda: any(each["size"] == 2 and not each["name"].startswith("MPI")
                               for rank in processes(directory) for each in rank["communicators"]),
                   "NCCL to start")
        assert set(kernels(tmp_path)) == {0}
        for window in range(3):
            before = max(kernels(tmp_path))
            dprof("start", directory)
            wait_until(lambda: min(kernels(tmp_path)) > before + 200, "kernels on both ranks")
            dprof("stop", directory)
            wait_until(lambda: [levels(rank) for rank in processes(directory)] == [
                ["off"] + ["full", "off"] * (window + 1)] * 2, "the window to close")
        assert launcher.poll() is None
    result = report(directory)
    assert result["collectives"]["matched"] >= 12 and result["quality"]["lost_events"] == 0
    assert findings(result, "hang") == findings(result, "mismatch") == []


def test_sample_mode_has_kernels_only_in_its_windows(tmp_path):
    directory = tmp_path / "run.dprof"
    with job(tmp_path, *train("--mode", "sample", "--detail-every", "3", "--detail-for", "0.5"),
             "--steps", 1_000_000, env=nccl_environment()):
        def overlaps():
            if len(kernels(tmp_path)) < 2 or min(kernels(tmp_path)) == 0:
                return False
            steps = report(directory)["iterations"]
            return {step["ranks"][0]["overlap_ns"] is None for step in steps} == {True, False}

        wait_until(overlaps, "iterations with and without kernels")
    assert all(ranges(rank).count("forward") > 1 for rank in processes(directory))


def test_a_rank_that_is_stuck_before_nccl_is_named_live(tmp_path):
    with job(tmp_path, "timeout", 60, *train("--hang-timeout", "1"), "--stuck-rank", 1,
             env=nccl_environment()) as launcher:
        assert "rank 1" in next(line for line in launcher.stderr if "hang" in line.lower()).lower()
        launcher.send_signal(signal.SIGTERM)
        launcher.wait(60)
    result = report(tmp_path / "run.dprof", "--hang-timeout", "1")
    assert [hang["ranks"] for hang in findings(result, "hang")] == [[1]]


def test_spawned_workers_become_the_ranks_of_their_communicator(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "spawn.py").write_text(SPAWN)
    wrap(tmp_path, sys.executable, "spawn.py", env=nccl_environment())
    result = report(tmp_path / "run.dprof")
    assert [(row["rank"], row["complete"]) for row in result["ranks"]] == [(0, True), (1, True)]
    assert result["collectives"]["matched"] >= 5


def test_wrappers_inside_torchrun_make_one_run(tmp_path):
    code = "import torch; torch.ones(8, device='cuda').sum().item()"
    done = run(*torchrun(2), "--no-python", WRAP, "-o", "run.dprof", sys.executable, "-c", code,
               cwd=tmp_path, env=nccl_environment())
    assert "2 ranks" in done.stderr
    assert [row["complete"] for row in report(tmp_path / "run.dprof")["ranks"]] == [True, True]


def test_the_doctor_finds_the_driver_cupti_and_nvml(tmp_path):
    checks = json.loads(dprof("doctor", "--format", "json", cwd=tmp_path).stdout)["checks"]
    available = {each["name"] for each in checks if each["available"]}
    assert {"driver", "cupti", "gpu_metrics"} <= available
