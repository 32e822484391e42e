"""The collector against the real CUDA driver, CUPTI and NCCL, row by row."""

import collections
import sys

import pytest
from collected import LIGHT, OFF, collect, collect_one
from gpu_host import mps_daemon, nccl_environment, nccl_ranks, needs_gpu, nsys
from harness import TOOLS, WRAP, built, environment, run

pytestmark = needs_gpu

EVENT_RECORD, STREAM_WAIT, EVENT_SYNC, STREAM_SYNC = range(4)
BYTES = 4 << 16
EAGER = [("AllReduce", BYTES), ("AllReduce", BYTES // 2), ("AllReduce", BYTES),
         ("Broadcast", BYTES), ("Send", BYTES), ("Recv", BYTES), ("AllGather", BYTES // 2)]


def cuda_case(name, **options):
    return collect_one(built(TOOLS / "cuda_cases"), name, **options)


def nccl_case(name, env=None, **options):
    processes, _ = collect(*nccl_ranks(2), built(TOOLS / "nccl_cases"), name,
                           env=env or nccl_environment(), **options)
    ranks = [process for process in processes if process.communicators]
    assert sorted(rank.communicators[0].position for rank in ranks) == [0, 1]
    assert [rank.counters for rank in ranks] == [{}, {}]
    return ranks


def keys(rank):
    return [(op.communicator, op.function, op.sequence, op.replay) for op in rank.final_operations]


def test_a_device_says_whether_it_is_under_mps(tmp_path):
    def is_under_mps(**variables):
        return cuda_case("streams_and_copies", env=environment(**variables)).devices[0].is_under_mps

    assert not is_under_mps(CUDA_MPS_PIPE_DIRECTORY=tmp_path)
    with mps_daemon() as variables:
        assert is_under_mps(**variables)


def test_kernels_copies_and_waits_name_the_same_streams():
    rows = cuda_case("streams_and_copies")
    (kernel,) = rows.kernels
    assert (kernel.name, kernel.grid_x, kernel.block_x, kernel.shared) == (
        "increment(float*)", 3, 64, 512)
    (launch,) = [call for call in rows.calls if call.correlation == kernel.correlation]
    assert launch.name.startswith("cuLaunchKernel") and launch.start < kernel.start < kernel.end
    assert [(op.kind, op.source, op.destination) for op in rows.memory_ops[1:]] == [
        ("Host-to-Device", "pageable", "device"), ("Device-to-Host", "device", "pinned")]
    assert {op.correlation for op in rows.memory_ops} <= {call.correlation for call in rows.calls}
    record, wait, event_sync, stream_sync = rows.syncs[-4:]
    assert (record.kind, record.stream) == (EVENT_RECORD, kernel.stream)
    assert (wait.kind, wait.event, wait.stream) == (
        STREAM_WAIT, record.event, rows.memory_ops[-1].stream)
    assert (event_sync.kind, event_sync.event) == (EVENT_SYNC, record.event)
    assert (stream_sync.kind, stream_sync.stream) == (STREAM_SYNC, wait.stream)
    (device,) = rows.devices
    assert device.uuid.startswith("GPU-") and device.multiprocessors > 0
    assert rows.counters == {}


def test_backtraces_reach_main():
    rows = cuda_case("long_kernel", backtraces=True)
    assert all("main" in call.stack for call in rows.calls if "Launch" in call.name)


def test_three_windows_around_graph_replays():
    rows = cuda_case("graph_windows", level=OFF)
    per_launch = collections.Counter(kernel.correlation for kernel in rows.kernels)
    assert list(per_launch.values()) == [3] * 30
    assert set(per_launch) == {call.correlation for call in rows.calls if "Graph" in call.name}
    assert rows.counters == {}


def test_graphs_can_be_traced_whole():
    rows = cuda_case("graph", whole_graphs=True)
    assert [kernel.name for kernel in rows.kernels] == ["CUDA graph"] * 10


def test_a_long_kernel_holds_back_no_finished_one_and_is_not_lost():
    rows = cuda_case("long_kernel")
    (long,) = [kernel for kernel in rows.kernels if kernel.name.startswith("wait_for")]
    assert len(rows.kernels) == 26 and rows.counters == {} and rows.source("cuda").available
    assert sum(kernel.seen < long.end for kernel in rows.kernels) == 5


def test_a_killed_process_keeps_the_kernels_before_its_hung_one():
    assert len(cuda_case("hung_kernel", status=137).kernels) == 5


def test_forked_children_neither_hang_nor_repeat_kernels():
    assert len(cuda_case("forks").kernels) == 40


@pytest.mark.parametrize("name, variables", [
    ("eager", {}), ("non_blocking", {}), ("eager", {"CUDA_LAUNCH_BLOCKING": 1})])
def test_each_operation_is_tied_to_its_kernel(name, variables):
    ranks = nccl_case(name, env=nccl_environment(**variables))
    assert keys(ranks[0]) == keys(ranks[1])
    for rank in ranks:
        operations = rank.final_operations
        assert [(op.function, op.bytes) for op in operations] == EAGER
        assert all(rank.kernel_of(op).name.startswith("nccl") for op in operations)
        assert len({op.correlation for op in operations}) == 4
        assert rank.communicators[0].device == 0
        assert not [row for row in rank.open_ranges[-1:] if row.time > rank.ranges[-1].end]


def test_ten_replays_are_ten_operations_with_their_own_kernels():
    ranks = nccl_case("replays")
    assert keys(ranks[0]) == keys(ranks[1]) and len(set(keys(ranks[0]))) == 2 * len(EAGER) + 30
    for rank in ranks:
        for op in rank.final_operations:
            assert ("SendRecv" in rank.kernel_of(op).name) == (op.function in ("Send", "Recv"))


def test_replays_keep_their_numbers_across_windows():
    for rank in nccl_case("windows", level=OFF):
        replayed = [op for op in rank.final_operations if op.replay]
        assert {op.replay for op in replayed} >= {3, 4, 5, 8, 9, 10, 13, 14, 15}
        assert all(rank.kernel_of(op) for op in replayed if op.replay % 5 in (3, 4, 0))


def test_the_light_level_has_operations_and_no_gpu_work():
    for rank in nccl_case("replays", level=LIGHT):
        assert len(rank.final_operations) == 2 * len(EAGER) + 30
        assert not rank.kernels and not rank.calls


@pytest.mark.parametrize("depth", [1, 2])
def test_network_transfers_add_up_to_the_message(depth):
    for rank in nccl_case("eager", nccl_depth=depth):
        (send,) = [op for op in rank.final_operations if op.function == "Send"]
        moved = [row for row in rank.transfers if row.operation == send.id]
        assert sum(row.bytes for row in moved) == BYTES
        assert {row.peer for row in moved} == {send.peer}


@pytest.mark.parametrize("builds_graph, counters", [
    (False, {}), (True, {"peer_copies_untraced": 1})])
def test_a_copy_between_contexts_is_recorded_or_said_to_be_missing(builds_graph, counters):
    rows = collect_one(sys.executable, "-c", f"""
from ctypes import CDLL, byref, c_size_t, c_void_p
driver, size = CDLL("libcuda.so.1"), c_size_t({BYTES})
contexts, buffers = [c_void_p(), c_void_p()], [c_void_p(), c_void_p()]
assert driver.cuInit(0) == 0
for context, buffer in zip(contexts, buffers):
    assert driver.cuCtxCreate_v2(byref(context), 0, 0) == 0
    assert driver.cuMemAlloc_v2(byref(buffer), size) == 0
assert not {builds_graph} or driver.cuGraphCreate(byref(c_void_p()), 0) == 0
assert driver.cuMemcpyPeer(buffers[0], contexts[0], buffers[1], contexts[1], size) == 0
assert driver.cuCtxSynchronize() == 0
""")
    assert rows.counters == counters
    assert builds_graph or [op.bytes for op in rows.memory_ops] == [BYTES]


def test_under_nsys_the_conflict_is_named(tmp_path):
    done = run(nsys(), "profile", "-t", "cuda", "-s", "none", "-o", tmp_path / "outer", WRAP, "-o",
               tmp_path / "run.dprof", built(TOOLS / "cuda_cases"), "graph", cwd=tmp_path)
    assert "one profiler at a time" in done.stderr + done.stdout
