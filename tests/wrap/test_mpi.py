"""What the preloaded MPI library records of real MPI programs."""

import os
import sys
from collections import Counter
from pathlib import Path

import pytest

from harness import SOURCE, TOOLS, WRAP, built, mpirun, run
from wrapped import processes, wrap


@pytest.fixture(scope="module", params=["linked", "loaded by Python", "MPICH"])
def ranks(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpi")
    launcher = mpirun(4)
    if request.param == "linked":
        program = [built(TOOLS / "mpi-patterns")]
    elif request.param == "loaded by Python":
        code = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).run_patterns()"
        program = [sys.executable, "-c", code, built(TOOLS / "libmpi_patterns.so")]
    else:
        if "DPROF_MPICH" not in os.environ:
            pytest.skip("DPROF_MPICH does not name the prefix of an MPICH")
        prefix = Path(os.environ["DPROF_MPICH"])
        launcher, program = [prefix / "bin/mpiexec", "-n", 4], [folder / "patterns"]
        run("c++", "-std=c++20", SOURCE / "tests/wrap/programs/mpi_patterns.cpp", "-o", *program,
            f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi")
    run(*launcher, WRAP, "-o", "run.dprof", "--report", "false", *program, cwd=folder)
    found = processes(folder / "run.dprof")
    assert [rank["rank"] for rank in found] == [0, 1, 2, 3]
    return found


def completed(rank):
    """Each operation, with what its completion added."""
    completions = {row["operation"]: row for row in rank["completions"]}
    return [{**operation, **{key: completions[operation["id"]][key]
                             for key in ("sequence", "bytes", "peer", "tag")
                             if completions[operation["id"]][key] != -1}}
            for operation in sorted(rank["operations"], key=lambda row: row["id"])]


def messages(ranks, function):
    """(communicator, sender, receiver, tag, sequence, bytes), in world ranks."""
    world_rank = {(row["id"], row["position"]): rank["rank"]
                  for rank in ranks for row in rank["communicators"]}
    found = []
    for rank in ranks:
        for row in completed(rank):
            if row["function"] == function and row["bytes"] != 0:
                ends = [rank["rank"], world_rank[row["communicator"], row["peer"]]]
                found.append((row["communicator"], *(ends if function == "Send" else ends[::-1]),
                              row["tag"], row["sequence"], row["bytes"]))
    return sorted(found)


def test_collectives_have_their_function_share_root_and_number(ranks):
    for rank in ranks:
        rows = completed(rank)[:12]
        assert [(row["function"], row["bytes"], row["peer"], row["sequence"]) for row in rows] == [
            ("AllReduce", 40, -1, 0), ("Broadcast", 12, 2, 0), ("Reduce", 20, 1, 0),
            ("AllGather", 8, -1, 0), ("AllGather", 4 * (rank["rank"] + 1), -1, 1),
            ("AllToAll", 24, -1, 0), ("ReduceScatter", 28, -1, 0), ("Gather", 32, 0, 0),
            ("Scatter", 36, 3, 0), ("Scan", 4, -1, 0), ("AllReduce", 44, -1, 1),
            ("Barrier", 0, -1, 0)]
        assert [row["ordinal"] for row in rows] == list(range(12))
        assert [row["ordinal"] for row in rows if row["uneven"]] == [4]


def test_every_operation_starts_and_completes_in_a_recorded_call(ranks):
    for rank in ranks:
        names = {call["id"]: call["name"] for call in rank["calls"]}
        assert len(names) == len(rank["calls"])
        assert {"MPI_Init", "MPI_Finalize"} <= set(names.values())
        ends = {row["operation"]: names[row["call"]] for row in rank["completions"]}
        assert len(ends) == len(rank["completions"]) == len(rank["operations"])
        pairs = {(names[row["call"]], ends[row["id"]]) for row in rank["operations"]}
        assert {("MPI_Iallreduce", "MPI_Wait"), ("MPI_Allreduce", "MPI_Allreduce"),
                ("MPI_Startall", "MPI_Waitany"), ("MPI_Isend", "MPI_Waitsome")} <= pairs


def test_members_agree_on_each_communicator_and_no_two_share_an_id(ranks):
    groups = {}
    for rank in ranks:
        for row in rank["communicators"]:
            groups.setdefault(row["id"], {})[row["position"]] = rank["rank"]
    assert Counter(tuple(group.values()) for group in groups.values()) == {
        (0, 1, 2, 3): 2, (0, 2): 2, (1, 3): 2}
    listed = [row for rank in ranks for row in rank["members"]]
    assert listed and all(groups[row["id"]][row["position"]] == row["rank"] for row in listed)


def test_each_send_pairs_with_exactly_its_receive(ranks):
    sends = messages(ranks, "Send")
    assert sends == messages(ranks, "Recv")
    assert len({send[:5] for send in sends}) == len(sends)
    assert Counter(send[3] for send in sends) == {
        10: 4, 20: 9, 30: 12, 31: 3, 32: 8, 40: 1, 41: 1, 50: 1}
    assert {send[1:3] for send in sends if send[3] == 10} == {(0, 2), (1, 3)}


def test_polling_does_not_flood_the_run(ranks):
    polls = [call for call in ranks[0]["calls"] if call["name"] == "MPI_Test"]
    # Each but the one that succeeded stands for a tenth of a millisecond of waiting or more.
    assert polls and sum(call["end"] - call["start"] < 100_000 for call in polls) <= 1


@pytest.mark.parametrize("module, handle", [("mpi", "integer"), ("mpi_f08", "type(MPI_Request)")])
def test_fortran_calls_are_recorded_once(tmp_path, module, handle):
    (tmp_path / "sum.f90").write_text(f"""
        use {module}
        integer :: error, total = 1
        {handle} :: request
        call MPI_Init(error)
        call MPI_Iallreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                            request, error)
        call MPI_Wait(request, MPI_STATUS_IGNORE, error)
        call MPI_Finalize(error)
        if (total /= 2) stop 1
        end""")
    if run("sh", "-c", "mpifort sum.f90", cwd=tmp_path, status=None).returncode != 0:
        pytest.skip("there is no Fortran compiler for MPI")
    run(*mpirun(2), WRAP, "--report", "false", "./a.out", cwd=tmp_path)
    for rank in processes(tmp_path / "a.out.dprof"):
        assert [call["name"] for call in rank["calls"]] == [
            "MPI_Init", "MPI_Iallreduce", "MPI_Wait", "MPI_Finalize"]
        assert [(row["function"], row["bytes"]) for row in completed(rank)] == [("AllReduce", 4)]


def test_an_unknown_mpi_gets_its_calls_intact_and_is_said_not_to_be_traced(tmp_path):
    done = wrap(tmp_path, sys.executable, "-c",
                "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).exercise())",
                TOOLS / "libforeign_mpi.so")
    assert done.stdout == "42\n"
    assert done.stderr.count("MPI was not traced") == 1
    [rank] = processes(tmp_path / "run.dprof")
    assert {"source": "mpi", "available": False} in rank["sources"] and rank["calls"] == []


@pytest.mark.parametrize("loading", [
    "solver = load(1); patterns = load(2)",
    "patterns = load(2); solver = load(1)",
    "solver = load(1); solver.solve(); patterns = load(2)",
    "first = load(1); first.solve(); dlclose(first._handle); patterns = load(2); solver = load(1)"])
def test_a_solver_keeps_its_stubs_and_the_program_its_mpi(tmp_path, loading):
    code = ("import ctypes, sys; from _ctypes import dlclose\n"
            f"load = lambda index: ctypes.CDLL(sys.argv[index]); {loading}\n"
            "assert (patterns.run_patterns(), solver.solve()) == (0, 42)")
    run(*mpirun(4), WRAP, "-o", "run.dprof", "--report", "false", sys.executable, "-c", code,
        TOOLS / "libserial_solver.so", built(TOOLS / "libmpi_patterns.so"), cwd=tmp_path)
    for rank in processes(tmp_path / "run.dprof"):
        assert "MPI_Allreduce" in {call["name"] for call in rank["calls"]}


def test_an_exception_thrown_inside_mpi_reaches_the_application(tmp_path):
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).catch_from_mpi())"
    assert wrap(tmp_path, sys.executable, "-c", code, TOOLS / "libforeign_mpi.so").stdout == "7\n"


def test_a_program_without_mpi_gets_an_error_rather_than_a_crash(tmp_path):
    code = "import ctypes; print(ctypes.CDLL(None).MPI_Barrier(0) != 0)"
    assert wrap(tmp_path, sys.executable, "-c", code).stdout == "True\n"
