"""A shared GPU distorts a gain only where its ranks take turns, and not under MPS."""

import pytest
from foreign_traces import ALL_REDUCE, collective, event, kernel, launch, write_kineto
from harness import findings, report


def write_job(folder, apart_us, hosts, steps):
    """Rank 1 is 4 ms late in each step, and its all-reduce ends `apart_us` after rank 0's."""
    for rank, host in enumerate(hosts):
        events = []
        for step in range(steps):
            start = 1000 + 10_000 * step
            ready, end = start + 4000 * rank, start + 8000 + apart_us * rank
            events += [
                event("user_annotation", f"ProfilerStep#{step}", start, 10_000),
                launch(ready + 10, 2 * step + 1), launch(ready + 15, 2 * step + 2),
                kernel("gemm", ready + 20, 2000, correlation=2 * step + 1),
                kernel(ALL_REDUCE, ready + 2020, end - ready - 2020, correlation=2 * step + 2,
                       **collective("allreduce", [0, 1])),
                event("cuda_runtime", "cudaDeviceSynchronize", ready + 20, end - ready - 10)]
        write_kineto(folder / f"rank{rank}.json", events, rank, host_name=host)
    return folder


@pytest.mark.parametrize("apart_us, hosts, steps, warns", [
    pytest.param(300, "aa", 12, True, id="in turns"),
    pytest.param(3, "aa", 12, False, id="side by side"),
    pytest.param(300, "ab", 12, False, id="on two hosts"),
    pytest.param(300, "aa", 4, False, id="too few kernels to tell")])
def test_only_ranks_that_take_turns_get_the_warning(tmp_path, apart_us, hosts, steps, warns):
    [straggler] = findings(report(write_job(tmp_path, apart_us, hosts, steps)), "straggler")
    assert straggler["ranks"] == [1]
    assert ("time slices" in " ".join([straggler["message"], *straggler["evidence"]])) == warns
