"""Folders as profilers leave them: cycles, side files, several runs, and other tools' files."""

import gzip
import io
import json
import sqlite3
import tarfile

import pytest
from foreign_traces import (ALL_REDUCE, collective, event, kernel, launch, write_job, write_kineto)
from harness import dprof, findings, report
from xspace_profiles import message

RANKS = 4
STEPS = 5
GAP_US = 60_000_000


def cycle_events(rank, cycle, late=None, marker="ProfilerStep", pid=100, first_sequence=None):
    """Steps of 10 ms, whose all-reduce ends at 9 ms. Each cycle counts correlations from 1."""
    events = []
    for step in range(STEPS):
        start, number = 1000 + cycle * GAP_US + step * 10_000, 100 * cycle + step
        work = start + 100 + 4000 * (rank == late)
        numbered = {} if first_sequence is None else {"Seq": first_sequence + step}
        events += [
            event("user_annotation", "load", start + 10, work - start - 20),
            launch(work, 2 * step + 1), kernel("gemm", work + 10, 2000, correlation=2 * step + 1),
            launch(work + 20, 2 * step + 2),
            kernel(ALL_REDUCE, work + 2010, start + 9000 - work - 2010, stream=20,
                   correlation=2 * step + 2,
                   **collective("allreduce", list(range(RANKS)), **numbered)),
            event("cuda_runtime", "cudaDeviceSynchronize", work + 30, start + 8980 - work)]
        if marker == "ProfilerStep":
            events.append(event("user_annotation", f"ProfilerStep#{number}", start, 9990))
        elif marker == "optimizer":
            events.append(event("user_annotation", "Optimizer.step#SGD.step", start + 9100, 890))
    return [{**each, "pid": pid + rank} if each["cat"] != "kernel" else each for each in events]


def write_cycles(folder, name="w{rank}.{cycle}.json", cycles=(0, 1), ranks=range(RANKS), **options):
    for rank in ranks:
        for cycle in cycles:
            write_kineto(folder / name.format(rank=rank, cycle=cycle),
                         cycle_events(rank, cycle, **options), rank, world_size=RANKS,
                         host_name="a")
    return folder


def stragglers(result):
    return [(finding["ranks"], finding["cause"]) for finding in findings(result, "straggler")]


@pytest.mark.parametrize("name", ["w{rank}.{cycle}.json", "step_{cycle}/w{rank}.json",
                                  "w{rank}/{cycle}.json"])
def test_cycles_are_one_rank_and_the_time_between_them_counts_as_nothing(name, tmp_path):
    one = report(write_cycles(tmp_path / "one", cycles=[0], late=2))
    both = report(write_cycles(tmp_path / "both", name, late=2))
    assert stragglers(both) == stragglers(one) == [([2], "host")]
    assert both["collectives"] == {"matched": 2 * STEPS, "partial": 0, "unmatched": 0}
    assert [each["duration_ns"] for each in both["iterations"]] == [
        each["duration_ns"] for each in one["iterations"]] * 2
    for single, joined in zip(one["ranks"], both["ranks"], strict=True):
        for figure in ("compute_ns", "comm_ns", "wait_ns", "idle_ns"):
            assert joined["totals"][figure] == 2 * single["totals"][figure]
    assert findings(both, "straggler")[0]["gain_ns"] <= 2 * STEPS * 4_000_000


@pytest.mark.parametrize("marker", ["ProfilerStep", "optimizer", "period"])
def test_no_iteration_or_gain_spans_the_time_between_cycles(marker, tmp_path):
    result = report(write_cycles(tmp_path, marker=marker))
    assert len(result["iterations"]) >= 2 * STEPS - 2
    assert max(each["duration_ns"] for each in result["iterations"]) < 12_000_000
    assert all((each["gain_ns"] or 0) < 2 * STEPS * 10_000_000 for each in result["findings"])
    assert not stragglers(result) and not findings(result, "hang")


@pytest.mark.parametrize("cycle", [0, 1, 2])
def test_a_rank_that_lacks_a_cycle_is_not_blamed_for_it(cycle, tmp_path):
    write_cycles(tmp_path, cycles=range(3))
    (tmp_path / f"w1.{cycle}.json").unlink()
    result = report(tmp_path)
    assert len(result["iterations"]) == 3 * STEPS
    assert not stragglers(result) and not findings(result, "hang")
    assert not findings(result, "mismatch")


def test_cycles_stay_joined_when_saved_and_when_numbered_by_name(tmp_path):
    expected = report(write_cycles(tmp_path / "traces", late=2))
    dprof("import", tmp_path / "traces", "-o", tmp_path / "saved")
    assert report(tmp_path / "saved") == expected
    assert report(tmp_path / "traces", "--assign-ranks", "order") == expected


def test_the_cycles_of_a_lone_process_need_no_rank(tmp_path):
    for cycle in (0, 1):
        write_kineto(tmp_path / f"{cycle}.json", cycle_events(0, cycle))
    result = report(tmp_path)
    assert len(result["ranks"]) == 1 and len(result["iterations"]) == 2 * STEPS


@pytest.mark.parametrize("second_run", [
    {"cycles": [1], "pid": 200, "first_sequence": 50}, {"cycles": [1], "first_sequence": 0},
    {"cycles": [0], "pid": 200}], ids=["later", "in a container", "at the same time"])
def test_two_runs_in_one_folder_are_refused_with_no_advice_to_number_them(second_run, tmp_path):
    write_cycles(tmp_path, "a{rank}.json", cycles=[0], first_sequence=0)
    write_cycles(tmp_path, "b{rank}.json", **second_run)
    refusal = dprof("report", tmp_path, status=1).stderr
    assert "not the ranks of one run" in refusal and "--assign-ranks" not in refusal
    assert "a0.json" in refusal and "b0.json" in refusal
    assert report(tmp_path, "--assign-ranks", "order")["quality"]["mixed_jobs"] == 1


def front_end():
    return [event("python_function", "engine.py(4): handle", 1000, 5000, pid=99, tid=99)]


def merged():
    return [{**each, "pid": f"[TP0{rank}] {each['pid']}"}
            for rank in range(RANKS) for each in cycle_events(rank, 0)]


@pytest.mark.parametrize("flags", [[], ["--assign-ranks", "order"]])
@pytest.mark.parametrize("events, rank, name", [
    (front_end, None, "w{rank}.json"), (front_end, 0, "w{rank}.json"),
    (merged, None, "w{rank}.json"), (merged, 0, "w{rank}.json"),
    (front_end, None, "workers/w{rank}.json")])
def test_a_front_end_or_a_merged_file_is_passed_over_with_a_note(
        events, rank, name, flags, tmp_path):
    expected = report(write_cycles(tmp_path, name, cycles=[0], late=2))
    write_kineto(tmp_path / "all.json", events(), rank, host_name="a")
    result = report(tmp_path, *flags)
    [note] = result["quality"]["warnings"]
    assert note.startswith("passed over") and "all.json" in note
    assert result["ranks"] == expected["ranks"] and stragglers(result) == [([2], "host")]


def test_files_in_a_folder_below_a_front_end_can_be_given_ranks(tmp_path):
    write_cycles(tmp_path, "workers/w{rank}.json", cycles=[0], late=2)
    write_kineto(tmp_path / "all.json", front_end(), None, host_name="a")
    result = report(tmp_path, "--assign-ranks", "w2.json=3", "--assign-ranks", "w3.json=2")
    assert stragglers(result) == [([3], "host")]


def test_a_rank_of_its_own_is_kept_without_gpu_work(tmp_path):
    write_job(tmp_path)
    write_kineto(tmp_path / "server.json", front_end(), 2)
    assert [row["rank"] for row in report(tmp_path)["ranks"]] == [0, 1, 2]


def test_a_packed_copy_counts_once(tmp_path):
    expected = report(write_job(tmp_path))["ranks"]
    packed = gzip.compress((tmp_path / "worker1.json").read_bytes())
    (tmp_path / "worker1.json.gz").write_bytes(packed)
    assert report(tmp_path)["ranks"] == expected


def database_with(*tables):
    database = sqlite3.connect(":memory:")
    for table in tables:
        database.execute(f"CREATE TABLE {table} (id)")
    return database.serialize()


def archive():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("rank0.json"))
    return packed.getvalue()


@pytest.mark.parametrize("content, name, remedy", [
    ({"rocprofiler-sdk-tool": [{"metadata": {}}]}, "rocprofv3", "torch.profiler"),
    (b'"Kind","Agent_Id","Correlation_Id","Start_Timestamp"\n', "rocprofv3", "torch.profiler"),
    (database_with("rocpd_string"), "rocprofv3", "torch.profiler"),
    ({"schema": "1.1.1-chakra.0.0.4", "pid": 4, "nodes": []}, "Chakra", "export_chrome_trace"),
    (b"\x07" + message(f1="0.0.4"), "Chakra", "export_chrome_trace"),
    (database_with("StringTable", "CUPTI_ACTIVITY_KIND_KERNEL"), "nvprof", "nsys"),
    ({"header": {"rank": 0}, "coll_perf": {}}, "NCCL Inspector", "dprof-wrap"),
    ({"traceEvents": [event("fee", "main", 1, 2)]}, "Chrome trace that another tool", "dprof-wrap"),
    ([{"ph": "B", "name": "NEGOTIATE", "ts": 1}], "Chrome trace that another tool", "dprof-wrap"),
    (message(f1=message(f8=1, f10=1)), "Perfetto", "dprof-wrap"),
    (archive(), "tar archive", "unpack"),
    # A record's length of 24 and its checksum, then an event with a time and a version.
    (b"\x18" + bytes(11) + b"\x09" + bytes(8) + message(f3="brain.Event:2"), "TensorBoard",
     "plugins/profile"),
], ids=range(12))
def test_another_tools_file_is_named_with_what_to_record_instead(content, name, remedy, tmp_path):
    path = tmp_path / "input"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    for given in (path, tmp_path):
        refusal = dprof("report", given, status=1).stderr
        assert name in refusal and remedy in refusal and refusal.count("\n") == 1


def test_an_execution_trace_beside_the_ranks_changes_nothing(tmp_path):
    expected = report(write_job(tmp_path))
    (tmp_path / "et0.json").write_text(json.dumps({"schema": "1.0.1", "nodes": []}))
    assert report(tmp_path) == expected
