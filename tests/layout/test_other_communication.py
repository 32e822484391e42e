"""Communication that is no kernel of NCCL's, in imported traces."""

import random

import pytest
from foreign_traces import collective, event
from harness import findings, report
from parallel_traces import Job

MS = 1_000_000
UNKNOWN = "void acme::(anonymous namespace)::mix<4, float>(float*, int (*)[2])"


def blamed(result):
    return [(each["ranks"], each["cause"]) for each in findings(result, "straggler")]


def load(job, late_rank):
    for number, rank in enumerate(job.ranks):
        rank.work("prepare", 8300 if number == late_rank else 300)


@pytest.mark.parametrize("name, inferred", [
    ("void tensorrt_llm::kernels::oneShotAllReduceKernel<half, 4>(Params)", []),
    ("void deep_ep::intranode::dispatch<4, 768>(int4*)", []),
    (UNKNOWN, [UNKNOWN])])
def test_a_wait_in_a_custom_kernel_names_the_late_rank(name, inferred, tmp_path):
    job = Job(4)
    for _ in job.steps(6):
        load(job, 2)
        for _layer in range(4):
            job.compute(2000)
            job.meet(name, 100)
    result = report(job.write(tmp_path))
    assert blamed(result) == [([2], "host")]
    assert findings(result, "straggler")[0]["step_gain_ns"] == pytest.approx(8 * MS, rel=0.02)
    assert result["inferred_communication_kernels"] == inferred
    assert ["`mix` was inferred" in text for text in result["quality"]["warnings"]] == [
        True] * len(inferred)


def test_compute_that_happens_to_end_together_is_not_communication(tmp_path):
    job, chance = Job(4), random.Random(1)
    for _ in job.steps(20):
        load(job, None)
        job.compute(lambda rank: 8000 if rank == 1 else 2000)
        job.all_reduce(100)
        job.compute(lambda _: chance.randrange(1000, 1004), "in_step")
        job.compute(lambda _: chance.randrange(100, 2000), "noisy")
        job.all_reduce(100)
    result = report(job.write(tmp_path))
    assert result["inferred_communication_kernels"] == []
    assert blamed(result) == [([1], "gpu")]


@pytest.mark.parametrize("has_gpu", [True, False])
def test_a_wait_in_gloo_names_the_late_rank(has_gpu, tmp_path):
    job = Job(3)
    job.has_gpu = has_gpu
    for _ in job.steps(6):
        load(job, 1)
        job.wait_until(job.gloo(200))
        for rank in job.ranks:
            rank.compute(4000) if has_gpu else rank.work("aten::mm", 4000, "cpu_op")
    result = report(job.write(tmp_path))
    assert blamed(result) == [([1], "host")] and not result["blind_spots"]
    assert findings(result, "straggler")[0]["step_gain_ns"] == pytest.approx(8 * MS, rel=0.05)
    assert result["collectives"] == {"matched": 6, "partial": 0, "unmatched": 0}


def test_work_beside_gloo_is_no_wait(tmp_path):
    job = Job(2)
    job.has_gpu = False
    for _ in job.steps(6):
        end = job.gloo(3000)
        for rank in job.ranks:
            rank.host += 10
            rank.work("aten::mm", 5000, "cpu_op")
        job.wait_until(end)
    mean = report(job.write(tmp_path))["steady"]["mean"]
    assert (mean["comm_ns"], mean["exposed_comm_ns"], mean["mpi_ns"]) == (3 * MS, 0, None)


def gather_in_copies(job):
    """Each rank sends 1 MB to each other one, once all are ready."""
    issued = []
    for number, rank in enumerate(job.ranks):
        rank.events.append(event("cpu_op", "record_param_comms", rank.host - 1, 17, **collective(
            "_allgather_base", job.everyone, elements=250_000, Rank=number)))
        issued.append([(rank.issue("cudaMemcpyAsync"), rank.correlation) for _ in range(3)])
        rank.host += 10
    start = max(copies[-1][0] for copies in issued)
    for rank, copies in zip(job.ranks, issued):
        for place, (_, correlation) in enumerate(copies):
            rank.events.append(event(
                "gpu_memcpy", "Memcpy PtoP (Device -> Device)", start + 1000 * place, 1000, 0, 7,
                device=0, stream=7, correlation=correlation, bytes=10**6))
        rank.gpu = start + 3000


def test_a_collective_on_the_copy_engines_is_matched_and_shows_who_is_late(tmp_path):
    job = Job(4)
    for _ in job.steps(6):
        load(job, 3)
        job.compute(2000)
        gather_in_copies(job)
    result = report(job.write(tmp_path))
    (gather,) = result["operations"]
    assert (gather["function"], gather["count"]) == ("AllGather", 6)
    assert gather["bus_bandwidth_gbps"] == pytest.approx(1)
    assert result["steady"]["budget"]["exposed_transfer_ns"] == 3 * MS
    assert blamed(result) == [([3], "host")]
