"""Groups, experts, sequences and serving steps, as the report gives them."""

import random

import pytest
from harness import dprof, findings, report
from parallel_traces import Job

MS = 1_000_000


def mesh_job(tensor_name, data_name):
    job = Job(6)
    for _ in job.steps(6):
        for _layer in range(8):
            job.compute(1000)
            for first in (0, 2, 4):
                job.all_reduce(400, [first, first + 1], 2**14, f"t{first}", tensor_name)
        for first in (0, 1):
            job.all_reduce(500, [first, first + 2, first + 4], 2**22, f"d{first}", data_name)
    return job


@pytest.mark.parametrize("tensor, data, inferred", [
    ("mesh_tp", "mesh_dp_shard", False),
    ("TENSOR_MODEL_PARALLEL_GROUP", "DATA_PARALLEL_GROUP", False),
    ("undefined", "undefined", True)])
def test_the_layout_comes_from_names_or_else_from_operations(tensor, data, inferred, tmp_path):
    result = report(mesh_job(tensor, data).write(tmp_path))
    assert [(group["name"], group["role"], group["role_is_inferred"], group["ranks"])
            for group in result["groups"]][1:3] == [
        (None if inferred else data, "data", inferred, [1, 3, 5]),
        (None if inferred else tensor, "tensor", inferred, [0, 1])]
    assert result["ranks"][5]["coordinates"] == {"data": 2, "tensor": 1}
    assert f"6 ranks (data 3 × tensor 2{', inferred' * inferred})" in " ".join(
        dprof("report", tmp_path).stdout.split())
    assert [row["total_ns"] for row in result["operations"]] == (
        [6 * 8 * 400_000] * 3 + [6 * 500_000] * 2)


def test_tensor_parallel_reductions_get_no_advice_about_gradients(tmp_path):
    result = report(mesh_job("mesh_tp", "mesh_dp").write(tmp_path))
    (exposed,) = findings(result, "exposed_comm")
    assert "tensor groups" in exposed["message"] and "neither fused" in exposed["advice"]
    assert not findings(result, "small_messages")


def test_microbatches_cannot_be_priced_without_a_pipeline(tmp_path):
    mesh_job("mesh_tp", "mesh_dp").write(tmp_path)
    for change, words in (("microbatches=8", "no pipeline"), ("microbatches=0", "their number")):
        done = dprof("report", tmp_path, "--what-if", change, status=None)
        assert done.returncode != 0 and words in done.stderr


def test_sizes_that_follow_the_data_share_a_row(tmp_path):
    job = Job(2)
    for step in job.steps(12):
        job.compute(1000)
        job.all_reduce(100, elements=1000 + step)
        job.all_reduce(50, elements=3)
    varying, fixed = report(job.write(tmp_path))["operations"]
    assert (varying["bytes"], varying["least_bytes"], varying["most_bytes"]) == (None, 4000, 4044)
    assert (varying["count"], fixed["count"], fixed["bytes"]) == (12, 12, 12)


def expert_job(tokens_for):
    """`tokens_for(step)` are the tokens that each rank sends to each expert."""
    job = Job(4)
    for step in job.steps(12):
        tokens = tokens_for(step)
        for _layer in range(2):
            job.compute(2000)
            job.all_to_all([tokens] * 4)
            job.compute(lambda rank: 20 * tokens[rank], "experts")
            job.all_to_all([[count] * 4 for count in tokens])
    return job


def step_ns(job, folder):
    return report(job.write(folder))["steady"]["mean_step_ns"]


def test_a_skewed_router_is_named_and_priced_as_an_even_one(tmp_path):
    result = report(expert_job(lambda _: [200, 200, 600, 200]).write(tmp_path / "skewed"))
    (straggler,) = findings(result, "straggler")
    assert (straggler["ranks"], straggler["reason"]) == ([2], "more_work")
    assert "The router is skewed: rank 2's experts get 2.0 times" in straggler["message"]
    truth = result["steady"]["mean_step_ns"] - step_ns(
        expert_job(lambda _: [300] * 4), tmp_path / "even")
    assert straggler["step_gain_ns"] == pytest.approx(truth, rel=0.03)
    (operation,) = result["operations"]
    assert operation["function"] == "AllToAll"
    assert operation["bus_bandwidth_gbps"] == pytest.approx(1, rel=0.01)
    sent = {(pair["sender"], pair["receiver"]): pair["bytes"] for pair in result["all_to_all"]}
    assert (sent[0, 1], sent[0, 2]) == (24 * 400 * 1024, 24 * 800 * 1024)


def test_a_popular_expert_that_changes_is_the_router_too(tmp_path):
    job = expert_job(lambda step: [600 if rank == step % 4 else 200 for rank in range(4)])
    result = report(job.write(tmp_path))
    assert not findings(result, "straggler")
    assert "router is skewed" in findings(result, "jitter")[0]["message"]


def sequence_job(cost_of_attention, is_packed=False):
    job, lengths = Job(4), random.Random(1)
    for step in job.steps(16):
        own = [lengths.uniform(1, 2) if rank != step % 4 else 4 for rank in range(4)]
        for cost, name in ((cost_of_attention, "flash_fwd_kernel"), (lambda n: 2000 * n, "gemm")):
            job.compute(lambda rank: round(sum(map(cost, own)) / 4 if is_packed
                                           else cost(own[rank])), name)
        job.all_reduce(500)
    return job


def test_uneven_sequences_are_priced_as_packed_ones(tmp_path):
    def squared(length):
        return 1000 * length**2

    result = report(sequence_job(squared).write(tmp_path / "uneven"))
    (jitter,) = findings(result, "jitter")
    assert "sequences differ in length" in jitter["message"]
    truth = result["steady"]["mean_step_ns"] - step_ns(
        sequence_job(squared, is_packed=True), tmp_path / "packed")
    assert jitter["step_gain_ns"] == pytest.approx(truth, rel=0.05)


def test_uneven_batches_are_not_called_uneven_sequences(tmp_path):
    (jitter,) = findings(report(sequence_job(lambda n: 1000 * n).write(tmp_path)), "jitter")
    assert "sequences" not in jitter["message"]


@pytest.mark.parametrize("prefill, decode", [
    ("execute_context_1(2048)_generation_8(8)", "execute_context_0(0)_generation_{0}({0})"),
    ("step[EXTEND bs=1 toks=2048]", "step[DECODE bs={0}]")])
def test_prefill_and_decode_steps_are_told_apart(prefill, decode, tmp_path):
    def requests(step):
        return 64 if step % 20 == 7 else 8

    job = Job(2)
    for step in job.steps(60, lambda n: prefill if n % 20 == 10 else decode.format(requests(n))):
        for _layer in range(4):
            job.compute(10_000 if step % 20 == 10 else 100 * requests(step))
            job.all_reduce(100)
    result = report(job.write(tmp_path))
    prefills, decodes = result["serving"]
    assert (prefills["kind"], prefills["steps"], decodes["steps"]) == ("prefill", 3, 57)
    assert prefills["p50_ns"] == pytest.approx(40.4 * MS, rel=0.01)
    assert decodes["p50_ns"] == pytest.approx(3.6 * MS, rel=0.02)
    assert decodes["p99_ns"] == pytest.approx(26 * MS, rel=0.01)
    assert decodes["slow_steps"] == 3 and "they have 64" in decodes["slow_traits"][0]
    assert [each["iterations"] for each in findings(result, "slow_steps")] == [[7, 27, 47]]
    assert "Decode   57 steps, p50 3.6" in dprof("report", tmp_path).stdout
