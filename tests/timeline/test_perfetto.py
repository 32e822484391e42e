from collections import Counter

import pytest
from foreign_traces import event, kernel, launch, write_kineto
from harness import TOOLS, dprof, outside_trace, report, run, stats
from late_rank_trace import ALL_REDUCE, HOSTILE, STEPS, write_job
from perfetto_trace import Trace

MS = 1_000_000


def timeline(folder, *arguments):
    dprof("timeline", *arguments, "-o", folder / "job.pftrace")
    return Trace((folder / "job.pftrace").read_bytes())


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_job(tmp_path_factory.mktemp("timeline") / "job")


@pytest.fixture(scope="module")
def trace(job):
    return timeline(job.parent, job)


def test_each_rank_is_a_process_with_streams_threads_and_iterations(trace):
    assert trace.processes == {1: "Rank 0 (node)", 2: "Rank 1 (node)"}
    tracks = {one.track for one in trace.where(group="Rank 1 (node)")}
    assert tracks >= {"GPU 0 stream 7", "GPU 0 stream 9", "Thread 77", "Iterations"}
    steps = trace.where(group="Job", track="Iterations")
    assert [one.name for one in steps] == [f"ProfilerStep#{step}" for step in range(STEPS)]


def test_kernels_of_one_name_are_told_apart_by_their_operators(tmp_path):
    name = "void at::elementwise<4>(int)"
    events = [event("python_function", "nn.Module: Block_0", 0, 100), kernel(name, 500, 5)]
    inputs = {"Input_Dims": [[2, 3]], "Input_type": ["float"]}
    for i, operator in enumerate(["aten::gelu", "aten::add"]):
        events += [event("cpu_op", operator, 10 * i + 1, 8, **inputs),
                   launch(10 * i + 2, i + 1), kernel(name, 200 + 10 * i, 5, correlation=i + 1)]
    written = timeline(tmp_path, write_kineto(tmp_path / "rank0.json", events, 0))
    gelu, add, unknown = written.where(category="compute")
    assert [one.name for one in (gelu, add, unknown)] == [
        "elementwise (aten::gelu)", "elementwise (aten::add)", name]
    assert [gelu.args[key] for key in ["kernel", "module", "operator", "shapes"]] == [
        name, "Block_0", "aten::gelu", "float32[2,3]"]


def test_tracks_have_their_order_where_perfetto_honours_it(trace):
    explicit = 3
    (group,) = [track for track in trace.tracks.values() if track.name == "Rank 1 (node)"]
    assert trace.tracks[group.parent_uuid].process.pid == 2
    assert group.child_ordering == explicit and not group.HasField("process")
    order = {track.name: track.sibling_order_rank for track in trace.tracks.values()
             if track.parent_uuid == group.uuid}
    assert order["Iterations"] < order["GPU 0 stream 7"] < order["Thread 77"]


def test_kernels_that_overlap_on_a_stream_both_keep_their_times(trace):
    first = trace.where(group="Rank 0 (node)", category="compute")[:2]
    assert [(one.name, one.start, one.end, one.parent) for one in first] == [
        ("gemm", 120_000, 1_120_000, None), ("gelu", 920_000, 1_920_000, None)]


def test_host_calls_nest_in_their_ranges(trace):
    assert trace.where(name="cudaLaunchKernel")[0].parent.name == "ProfilerStep#0"


def test_slices_carry_their_launch_shape_size_and_bandwidth(trace):
    gemm = trace.where(name="gemm")[0].args
    assert (gemm["grid"], gemm["block"], gemm["registers"]) == ("64×2×1", "256×1×1", 72)
    copy = trace.where(category="memory")[0].args
    assert (copy["bytes"], copy["bandwidth_gbps"]) == (10**6, 1.0)


def test_a_collective_waits_for_the_late_rank_and_then_transfers(trace):
    parts = [(one.group, one.name, one.start, one.end) for one in trace.slices
             if one.parent and one.parent.name == ALL_REDUCE and one.start < 10 * MS]
    assert sorted(parts) == [("Rank 0 (node)", "transfer", 6 * MS, 8 * MS),
                             ("Rank 0 (node)", "waiting", 2 * MS, 6 * MS),
                             ("Rank 1 (node)", "transfer", 6 * MS, 8 * MS)]


def test_flows_join_launches_to_their_work_and_the_ranks_of_a_collective(trace):
    flows = Counter(tuple((one.group[5], one.name) for one in flow)
                    for flow in trace.flows.values())
    expected = {((rank, call), (rank, work)): STEPS for rank in "01" for call, work in [
        ("cudaLaunchKernel", "gemm"), ("cudaLaunchKernel", "gelu"),
        ("cudaLaunchKernel", ALL_REDUCE), ("cudaMemcpyAsync", "Device-to-Host")]}
    assert flows == {**expected, (("0", ALL_REDUCE), ("1", ALL_REDUCE)): STEPS}


def test_the_critical_path_is_the_reports(job, trace):
    segments = [(f"critical_path.{segment['kind']}", segment["rank"], segment["duration_ns"])
                for step in report(job)["iterations"] for segment in step["critical_path"]]
    marked = trace.where(group="Job", track="Critical path")
    assert segments
    assert [(one.category, one.args["rank"], one.end - one.start) for one in marked] == segments
    assert trace.where(group="Rank 1 (node)", track="Critical path", name="load_batch")


def test_filters_choose_ranks_and_iterations_and_keep_the_waiting(job, tmp_path):
    part = timeline(tmp_path, job, "--ranks", "0", "--iterations", "1,3")
    assert part.processes == {1: "Rank 0 (node)"}
    assert [one.start for one in part.where(name="waiting")] == [12 * MS, 32 * MS]
    assert len(part.where(name="gemm")) == 2
    assert set(Counter((one.track, one.name, one.start) for one in
                       part.where(group="Rank 0 (node)")).values()) == {1}


def test_a_time_range_keeps_whole_the_slices_that_touch_it(job, tmp_path):
    part = timeline(tmp_path, job, "--from", "13ms", "--to", "14ms")
    assert [(one.start, one.end) for one in part.where(name=ALL_REDUCE)] == [(12 * MS, 18 * MS)]
    assert not part.where(name="gemm")


@pytest.mark.parametrize("options, message", [
    (["--from", "2s"], "--from is past the end of the run"),
    (["--from", "5ms", "--to", "5ms"], "--to must be later than --from"),
    (["--to", "soon"], "--to"),
])
def test_a_wrong_time_range_is_refused_and_writes_nothing(job, tmp_path, options, message):
    assert message in dprof("timeline", job, *options, cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_any_name_survives(tmp_path):
    suffix = HOSTILE + " \n é " + "x" * 20_000
    hostile = timeline(tmp_path, write_job(tmp_path / "job", suffix))
    assert len(hostile.where(name="gemm" + suffix)) == 2 * STEPS


def test_skewed_hosts_share_one_clock_and_arrows_run_from_send_to_receive(tmp_path):
    run(TOOLS / "simulate", tmp_path / "run", "--ranks", 2, "--pipeline", 2, "--steps", 3,
        "--kernels", 1, "--ranks-per-host", 1, "--skew-ms", 500)
    flows = timeline(tmp_path, tmp_path / "run").flows.values()
    messages = [flow for flow in flows if flow[0].group != flow[-1].group]
    assert len(messages) == report(tmp_path / "run")["collectives"]["matched"] > 0
    assert all(0 < receive.end - max(send.start, receive.start) < 5 * MS
               for send, receive in messages)


def test_waiting_in_mpi_adds_up_to_the_reports(tmp_path):
    run(TOOLS / "simulate", tmp_path / "run", "--recording", "mpi", "--no-overlap", "--steps", 3,
        "--late-rank", 1)
    waits = timeline(tmp_path, tmp_path / "run").where(name="waiting", group="Rank 0 (node0)")
    assert {one.track for one in waits} == {"MPI operations"}
    expected = report(tmp_path / "run")["ranks"][0]["totals"]["wait_ns"]
    assert sum(one.end - one.start for one in waits) == expected > 100 * MS


def test_a_recorded_job_keeps_every_kernel(tmp_path):
    folder = outside_trace("nsys-2gpu")
    drawn = [one.end - one.start for one in timeline(tmp_path, folder).slices
             if one.category in ("compute", "communication")]
    table = stats(folder, "cuda_gpu_kern_sum")
    assert len(drawn) == sum(int(row["Instances"]) for row in table)
    assert sum(drawn) == sum(int(row["Total Time (ns)"]) for row in table)
