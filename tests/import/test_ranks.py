"""Which file is which rank, and which ranks take part in which collective."""

import json

import pytest
from exported import exported
from foreign_traces import (ALL_REDUCE, SEND_RECV, collective, event, kernel, launch,
                            training_steps, write_job, write_kineto)
from harness import dprof, findings, report


def compute_by_rank(*arguments):
    return {row["rank"]: row["totals"]["compute_ns"] // 1000 for row in report(*arguments)["ranks"]}


def write_lone_kernels(folder, ranks_by_name, **header):
    """The n-th file's kernel takes n microseconds."""
    for number, (name, rank) in enumerate(ranks_by_name.items(), 1):
        write_kineto(folder / name, [kernel("k", 5, number)], rank, **header)
    return folder


def test_a_lone_file_needs_no_rank(tmp_path):
    assert compute_by_rank(write_lone_kernels(tmp_path, {"a.json": None})) == {0: 1}


@pytest.mark.parametrize("stated", [None, 0])
def test_missing_or_clashing_ranks_name_the_files_and_the_remedy(stated, tmp_path):
    write_lone_kernels(tmp_path, {"w10.json": stated, "w9.json": stated})
    message = dprof("report", tmp_path, status=1).stderr
    assert "w10.json" in message and "w9.json" in message and "--assign-ranks" in message
    assert compute_by_rank(tmp_path, "--assign-ranks", "order") == {0: 2, 1: 1}
    assert compute_by_rank(tmp_path, "--assign-ranks", "w10.json=4",
                           "--assign-ranks", f"{tmp_path}/w9.json=5") == {4: 1, 5: 2}


@pytest.mark.parametrize("value",
                         ["a.json", "a.json=-1", "a.json=1.5", "b.json=1", "a.json=99999999"])
def test_a_wrong_assignment_is_a_usage_error(value, tmp_path):
    write_lone_kernels(tmp_path, {"a.json": None})
    assert value in dprof("report", tmp_path, "--assign-ranks", value, status=2).stderr


def test_a_rank_in_the_files_name_is_used_and_counted_as_a_guess(tmp_path):
    write_lone_kernels(tmp_path, {"trace_rank-3.json": None, "Rank1.json": None})
    assert compute_by_rank(tmp_path) == {3: 1, 1: 2}
    assert report(tmp_path)["quality"]["guessed_ranks"] == 2


def test_a_missing_rank_is_named(tmp_path):
    write_lone_kernels(tmp_path, {"a": 0, "b": 1, "c": 3}, world_size=4)
    assert report(tmp_path)["quality"]["missing_ranks"] == [2]


def test_equal_pids_on_two_hosts_stay_apart(tmp_path):
    for rank in (0, 1):
        write_kineto(tmp_path / f"{rank}.json", training_steps(), rank, host_name=f"node{rank}")
    assert [clock["ranks"] for clock in report(tmp_path)["clocks"]] == [[0], [1]]


def test_a_file_given_twice_counts_once(tmp_path):
    write_job(tmp_path)
    assert list(compute_by_rank(tmp_path, tmp_path / "worker0.json")) == [0, 1]


def test_import_keeps_assigned_ranks_and_overwrites_nothing(tmp_path):
    write_lone_kernels(tmp_path / "traces", {"a": None, "b": None})
    for _ in range(2):
        dprof("import", "traces", "--assign-ranks", "order", cwd=tmp_path)
    assert compute_by_rank(tmp_path / "traces.1.dprof") == {0: 1, 1: 2}
    done = dprof("import", "traces/a", "-o", "traces.dprof", cwd=tmp_path, status=1)
    assert "not empty" in done.stderr


def senders_and_receivers(folder):
    return sorted(exported(folder)(
        "SELECT group_concat(rank) FROM collective_members GROUP BY collective"))


def test_peers_are_positions_in_their_group(tmp_path):
    for rank in range(4):
        group = [rank % 2, rank % 2 + 2]
        call = collective("send", group, "1", Dst_Rank=1) if rank < 2 else collective(
            "recv", group, "1", Src_Rank=0)
        write_kineto(tmp_path / f"{rank}.json", [kernel(SEND_RECV, 10, 5, **call)], rank,
                     world_size=4, host_name="a")
    assert senders_and_receivers(tmp_path) == [("0,2",), ("1,3",)]


def test_batched_sends_and_receives_match_across_a_ring(tmp_path):
    for rank in range(3):
        events = [
            event("cpu_op", "record_param_comms", 1, 1,
                  **collective("send", [0, 1, 2], Dst_Rank=(rank + 1) % 3)),
            event("cpu_op", "record_param_comms", 3, 1,
                  **collective("recv", [0, 1, 2], Src_Rank=(rank - 1) % 3)),
            event("user_annotation", "nccl:coalesced", 5, 10), launch(6, 1),
            kernel(SEND_RECV, 20, 5, correlation=1)]
        write_kineto(tmp_path / f"{rank}.json", events, rank, world_size=3, host_name="a")
    assert senders_and_receivers(tmp_path) == [("0,1",), ("1,2",), ("2,0",)]


def test_a_long_rank_list_that_pytorch_shortened_is_filled_in(tmp_path):
    members = list(range(1, 128, 2))
    listed = json.dumps(members[:29])[:-1] + ", ..., 127]"
    for rank, call in [(1, collective("send", members, Dst_Rank=40)),
                       (81, collective("recv", members, Src_Rank=0))]:
        events = [kernel(SEND_RECV, 10, 5, **{**call, "Process_Group_Ranks": listed})]
        write_kineto(tmp_path / f"{rank}.json", events, rank, world_size=128, host_name="a")
    assert senders_and_receivers(tmp_path) == [("1,81",)]


@pytest.mark.parametrize("name, sent, received, share", [
    ("allreduce", 100, 100, 400), ("_allgather_base", 100, 200, 400),
    ("_reduce_scatter_base", 200, 100, 400), ("all_to_allv", 200, 200, 400)])
def test_a_size_is_one_ranks_share(name, sent, received, share, tmp_path):
    call = {**collective(name, [0, 1], elements=sent), "Out_msg_nelems": received}
    for rank in (0, 1):
        write_kineto(tmp_path / f"{rank}.json", [kernel(ALL_REDUCE, 10, 5, **call)], rank)
    assert [row["bytes"] for row in report(tmp_path)["operations"]] == [share]


def write_offset_windows(folder, numbered, odd_one=None):
    """Rank 0 has collectives 1 to 5 and rank 1 has 2 to 6, with a second group in between."""
    for rank in (0, 1):
        events = []
        for number in range(1 + rank, 6 + rank):
            for group, start in (("0", 100 * number), ("1", 100 * number + 50)):
                name = "broadcast" if (rank, group, number) == odd_one else "allreduce"
                call = collective(name, [0, 1], group, **({"Seq": number} if numbered else {}))
                events.append(kernel(ALL_REDUCE, start, 10, **call))
        write_kineto(folder / f"{rank}.json", events, rank, host_name="a")
    return folder


@pytest.mark.parametrize("numbered", [True, False])
def test_windows_that_start_at_different_collectives_match_where_they_overlap(numbered, tmp_path):
    result = report(write_offset_windows(tmp_path, numbered))
    assert result["collectives"] == {"matched": 8, "partial": 0, "unmatched": 4}
    assert result["quality"].get("guessed_matches", 0) == (0 if numbered else 8)
    assert not findings(result, "mismatch") and not findings(result, "hang")


def test_ranks_that_disagree_on_a_numbered_collective_are_both_named(tmp_path):
    [mismatch] = findings(report(write_offset_windows(tmp_path, True, (1, "0", 4))), "mismatch")
    assert "Broadcast" in mismatch["message"] and "AllReduce" in mismatch["message"]
