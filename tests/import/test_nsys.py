"""Nsight Systems' exports and reports."""

import json
import os
import struct

import pytest
from exported import exported
from foreign_traces import ALL_REDUCE, SEND_RECV, NsysExport, global_id
from harness import dprof, environment, findings, report, stats

START_NS = 1_700_000_000 * 10**9


def test_correlations_are_joined_within_a_process_and_orphans_are_kept(tmp_path):
    export = NsysExport()
    for pid, device, launched in ((20, 1, 100), (30, 0, 500)):
        export.call(pid, launched, launched + 10, 7)
        export.kernel(pid, "gemm", 1000, 1100, 7, device)
    export.kernel(30, "orphan", 2000, 2050, 8)
    path = export.save(tmp_path / "odd?name#%41.sqlite")
    assert [(row["PID"], row["QMin (ns)"]) for row in stats(path, "cuda_kern_exec_sum")] == [
        ("20", "890"), ("30", "490")]
    assert [(row["device"], row["totals"]["compute_ns"]) for row in report(path)["ranks"]] == [
        (0, 150), (1, 100)]
    assert stats(path, "cuda_gpu_mem_time_sum") == []


def test_a_file_for_each_rank_takes_nothing_but_the_rank_from_the_environment(tmp_path):
    for name, rank in (("a", 1), ("b", 0)):
        export = NsysExport(start_ns=START_NS + 1000 * rank)
        export.environment(SLURM_PROCID=0, API_TOKEN="hunter2", RANK=rank, WORLD_SIZE=3)
        export.kernel(9, name, 5000, 6000)
        export.save(tmp_path / f"{name}.sqlite")
    assert exported(tmp_path)("SELECT rank, name, start_ns FROM kernels") == [
        (0, "b", START_NS + 5000), (1, "a", START_NS + 6000)]
    assert report(tmp_path)["quality"]["missing_ranks"] == [2]
    dprof("export", tmp_path, "-o", tmp_path / "out.db")
    assert b"hunter2" not in (tmp_path / "out.db").read_bytes()


def test_a_file_for_each_node_numbers_its_processes_after_the_launchers_task(tmp_path):
    for node in (0, 1):
        export = NsysExport(host=f"node{node}")
        export.environment(SLURM_PROCID=1 - node)
        export.range(5, "launcher", 1, 2)
        for device in (0, 1):
            export.kernel(20 - device, "k", 10, 20, device=device)
        export.save(tmp_path / f"{node}.sqlite")
    assert [(row["host"], row["device"]) for row in report(tmp_path)["ranks"]] == [
        ("node1", 0), ("node1", 1), ("node0", 0), ("node0", 1)]


def with_nccl_schemas(export):
    fields = {1: [("Message size [bytes]", 22, 8), ("Peer rank", 5, 16)],
              2: [("No. of ranks", 5, 8), ("Rank", 5, 12)]}
    for schema, own in fields.items():
        for name, kind, offset in [("NCCL communicator ID", 18, None), *own]:
            export.add("NVTX_PAYLOAD_SCHEMA_ENTRIES", domainId=1, schemaId=schema, name=name,
                       type=kind, offset=offset)
    return export


def nccl_range(export, pid, name, start, schema, layout, *values):
    body = struct.pack("<Q" + layout, 2**63 + 5, *values)
    blob = struct.pack("<4Q", 1, schema, len(body), 32 + len(body)) + body
    export.range(pid, name, start, start + 5, domain=1, binaryData=blob)


@pytest.mark.parametrize("saw_creation", [True, False])
def test_nccl_payloads_give_sizes_peers_and_communicators(saw_creation, tmp_path):
    export = with_nccl_schemas(NsysExport())
    for rank in range(3):
        # Where the file says who is who, the GPUs' order must not decide.
        pid, device = 10 + rank, 2 - rank if saw_creation else rank
        if saw_creation:
            nccl_range(export, pid, "ncclCommInitRank", 1, 2, "ii", 3, rank)
        nccl_range(export, pid, "ncclSend", 10, 1, "Qi", 64 + rank, (rank + 1) % 3)
        nccl_range(export, pid, "ncclRecv", 20, 1, "Qi", 64 + (rank - 1) % 3, (rank - 1) % 3)
        export.range(pid, "ncclGroupEnd", 30, 40, domain=1)
        export.call(pid, 32, 35, 1, "cuLaunchKernelEx")
        export.kernel(pid, SEND_RECV, 100, 200, 1, device)
        nccl_range(export, pid, "ncclAllReduce", 50, 1, "Q", 4096)
        export.call(pid, 51, 53, 2, "cuLaunchKernelEx")
        export.kernel(pid, ALL_REDUCE, 300, 400, 2, device)
    query = exported(export.save(tmp_path / "job.sqlite"))
    assert query("SELECT bytes, group_concat(rank) FROM collectives JOIN collective_members "
                 "USING (collective) GROUP BY 1") == [
        (64, "0,1"), (65, "1,2"), (66, "2,0"), (4096, "0,1,2")]


@pytest.mark.parametrize("processes", [1, 2])
def test_a_process_that_drives_two_gpus_is_one_rank_and_none_is_missing(processes, tmp_path):
    export = with_nccl_schemas(NsysExport())
    for position in range(2 * processes):
        pid, device = 20 - position // 2, position % 2
        nccl_range(export, pid, "ncclCommInitRank", 1 + 10 * device, 2, "ii", 2 * processes,
                   position)
        export.kernel(pid, "gemm", 100, 101 + position, device=device)
    result = report(export.save(tmp_path / "job.sqlite"))
    assert [(row["rank"], row["totals"]["compute_ns"]) for row in result["ranks"]] == [
        (position // 2, 1 + position) for position in range(2 * processes)]
    assert result["quality"]["missing_ranks"] == []


def plugin_export(with_json):
    """Two ranks under `-t nccl`: an all-reduce, then two collectives in one group and kernel."""
    export = NsysExport()
    for rank in (0, 1):
        pid = 10 + rank

        def note(name, start, end, kind=59, **fields):
            text = json.dumps({"commHash": "0xfedcba9876543210", "nRanks": 2, "rank": 1 - rank,
                               **fields})
            export.range(pid, name, start, end, kind, 3, jsonText=text if with_json else None)

        export.range(pid, "NCCL", 0, None, 75, 3)
        note("CommInit", 1, None, 34)
        groups = [[("AllReduce", 1024, "ncclFloat32")],
                  [("AllGather", 100, "ncclBfloat16"), ("Broadcast", 7, "ncclFloat8e4m3")]]
        for number, calls in enumerate(groups, 1):
            start = 100 * number
            for place, (name, count, datatype) in enumerate(calls):
                note(name, start + 1 + 4 * place, start + 3 + 4 * place, count=count,
                     datatype=datatype, root=0)
                for later in (start + 32 + 2 * place, start + 60 + 2 * place):
                    note(name, later, later + 1, 60, count=1, datatype="ncclInt8")
            note("GroupRuntime", start + 30, start + 38)
            note("GroupLaunch", start + 20, start + 40)
            note("API Group", start, start + 40)
            export.call(pid, start + 22, start + 25, number, "cuLaunchKernelEx")
            export.kernel(pid, "ncclDevKernel_Generic", start + 55, start + 70, number, rank)
        export.range(pid, "AllReduce", 190, 195)
    return export


def test_the_ranges_of_nsys_s_nccl_plugin_give_sizes_and_communicators(tmp_path):
    path = plugin_export(with_json=True).save(tmp_path / "job.sqlite")
    result = report(path)
    assert result["collectives"] == {"matched": 3, "partial": 0, "unmatched": 0}
    assert [row["device"] for row in result["ranks"]] == [1, 0]
    assert exported(path)("SELECT bytes FROM collectives ORDER BY 1") == [(7,), (200,), (4096,)]
    assert dprof("report", path).stderr == ""


def test_an_export_without_nccls_payloads_says_how_to_get_them(tmp_path):
    path = plugin_export(with_json=False).save(tmp_path / "job.sqlite")
    assert report(path)["quality"]["nccl_calls_unsized"] == 6
    assert "--include-json true" in dprof("report", path).stderr


def mpi_export():
    """Rank 1 is late to an all-reduce, and then sends rank 0 a message that it awaits."""
    export = NsysExport()
    for rank in (0, 1):
        thread = global_id(50 - rank, 50 - rank)
        world = 1000 + rank

        def call(table, name, start, end, **more):
            export.add(table, start=start, end=end, globalTid=thread, textId=export.text(name),
                       **more)

        export.add("MPI_RANKS", globalTid=thread, rank=rank)
        export.add("MPI_COMMUNICATORS", rank=rank, commHandle=world, localRank=rank, size=2)
        call("MPI_OTHER_EVENTS", "MPI_Init", 1, 100)
        call("MPI_COLLECTIVES_EVENTS", "MPI_Allreduce", 200 + 500 * rank, 800, commHandle=world,
             size=800, recvSize=800)
        call("MPI_P2P_EVENTS", "MPI_Isend" if rank else "MPI_Irecv", 900, 910, commHandle=world,
             tag=3, remoteRank=1 - rank, size=64, requestHandle=77)
        for request in (76, 77):
            call("MPI_START_WAIT_EVENTS", "MPI_Waitall", 950, 1000, requestHandle=request)
        export.add("OSRT_API", start=1000, end=1040, eventClass=27, globalTid=thread,
                   nameId=export.text("read"))
    return export


def test_mpi_calls_are_matched_and_waiting_is_told_from_transfer(tmp_path):
    path = mpi_export().save(tmp_path / "mpi.sqlite")
    result = report(path)
    assert result["collectives"] == {"matched": 2, "partial": 0, "unmatched": 0}
    assert sorted(row["bytes"] for row in result["operations"]) == [64, 400]
    assert [row["totals"]["wait_ns"] for row in result["ranks"]] == [500, 0]
    assert not findings(result, "hang")
    calls = stats(path, "mpi_event_sum")[:3]
    assert [(row["Source"], row["Name"], row["Instances"]) for row in calls] == [
        ("collectives", "MPI_Allreduce", "2"), ("other", "MPI_Init", "2"),
        ("start-wait", "MPI_Waitall", "2")]
    [blocked] = stats(path, "osrt_sum")
    assert (blocked["Name"], blocked["Total Time (ns)"]) == ("read", "80")


@pytest.mark.parametrize("wildcard", [{"remoteRank": -1, "tag": 3}, {"remoteRank": -2, "tag": 3},
                                      {"remoteRank": 1}],
                         ids=["Open MPI's any source", "MPICH's any source", "any tag"])
def test_a_wildcard_receive_is_kept_and_left_unmatched(wildcard, tmp_path):
    export = mpi_export()
    receive = export.tables["MPI_P2P_EVENTS"][0]
    del receive["tag"]
    receive.update(wildcard)
    result = report(export.save(tmp_path / "mpi.sqlite"))
    assert result["collectives"] == {"matched": 1, "partial": 0, "unmatched": 2}
    assert "nothing shows whom they wait for" in result["blind_spots"][0]["message"]


def test_an_exchange_with_the_null_process_is_no_operation(tmp_path):
    export = mpi_export()
    for _ in ("send", "receive"):
        export.add("MPI_P2P_EVENTS", start=820, end=830, globalTid=global_id(50, 50),
                   textId=export.text("MPI_Sendrecv"), commHandle=1000, size=0)
    result = report(export.save(tmp_path / "mpi.sqlite"))
    assert result["collectives"] == {"matched": 2, "partial": 0, "unmatched": 0}


def test_a_graph_recorded_whole_is_not_idle_time(tmp_path):
    export = NsysExport()
    export.add("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", start=10, end=90, globalPid=global_id(5))
    path = export.save(tmp_path / "graph.sqlite")
    assert report(path)["ranks"][0]["totals"]["compute_ns"] == 80
    assert "--cuda-graph-trace=node" in dprof("report", path).stderr


def test_a_name_that_grows_when_it_is_repaired_is_saved_as_it_is_shown(tmp_path):
    export = NsysExport()
    export.kernel(5, b"\xff" * 40_000, 10, 20)
    dprof("import", export.save(tmp_path / "job.sqlite"), "-o", tmp_path / "saved")
    assert stats(tmp_path / "saved", "cuda_gpu_kern_sum") == stats(
        tmp_path / "job.sqlite", "cuda_gpu_kern_sum")


def test_a_cut_export_keeps_the_rows_that_are_there(tmp_path):
    export = NsysExport()
    for n in range(1, 3001):
        export.kernel(5, "k", 10 * n, 10 * n + 1)
    path = export.save(tmp_path / "cut.sqlite")
    path.write_bytes(path.read_bytes()[:-20_000])
    result = report(path)
    assert 1000 < result["ranks"][0]["totals"]["compute_ns"] < 3000
    assert result["quality"]["cut_off_files"] == 1 and not result["ranks"][0]["complete"]


def write_report_file(path):
    path.write_bytes(b"NVIDIA Tegra Profiler Report 1.\n")
    return path


def test_a_report_gets_the_exact_command_where_there_is_no_nsys(tmp_path):
    write_report_file(tmp_path / "my job.nsys-rep")
    done = dprof("report", "my job.nsys-rep", cwd=tmp_path, env=environment(PATH=tmp_path),
                 status=1)
    assert done.stderr.endswith("nsys export --type sqlite --include-blobs true --include-json "
                                "true --output 'my job.sqlite' 'my job.nsys-rep'\n")


@pytest.mark.parametrize("known", [
    "", "--include-blobs true ", "--include-blobs true --include-json true "])
def test_a_report_is_converted_by_the_nsys_on_the_path_and_leaves_nothing_behind(tmp_path, known):
    ready = mpi_export().save(tmp_path / "ready")
    (tmp_path / "scratch").mkdir()
    # Stands in for a release of nsys that knows just these options.
    fake = tmp_path / "nsys"
    fake.write_text(f'#!/bin/sh\ncase "$*" in *"sqlite {known}--output"*) ;; *) exit 1;; esac\n'
                    f'shift $(($# - 2)); /bin/cp "{ready}" "$1"\n')
    fake.chmod(0o755)
    result = report(write_report_file(tmp_path / "job.nsys-rep"),
                    env=environment(PATH=tmp_path, TMPDIR=tmp_path / "scratch"))
    assert len(result["ranks"]) == 2
    assert list((tmp_path / "scratch").iterdir()) == []


def test_an_export_stands_for_the_report_beside_it(tmp_path):
    write_report_file(tmp_path / "job.nsys-rep")
    mpi_export().save(tmp_path / "job.sqlite")
    assert dprof("report", tmp_path, env=environment(PATH=tmp_path)).stderr == ""


def test_an_export_that_is_older_than_its_report_is_warned_of(tmp_path):
    write_report_file(tmp_path / "job.nsys-rep")
    os.utime(mpi_export().save(tmp_path / "job.sqlite"), (0, 0))
    [warning] = report(tmp_path, env=environment(PATH=tmp_path))["quality"]["warnings"]
    assert "job.sqlite" in warning and "export it again" in warning
