"""NVTX through the real headers, and with it the rings' limits and a process's attachment."""

import re

from collected import OFF, collect, collect_one
from harness import BUILD, TOOLS, built, environment, run

LIBRARY = BUILD / "lib" / "dprof" / "libdprof.so"
PUSHED, STARTED, MARK = range(3)


def case(name):
    return built(TOOLS / "nvtx_cases"), name


def names(rows):
    return [row.name for row in rows.ranges]


def test_every_form_of_name_and_range_arrives():
    rows = collect_one(*case("every_form"))
    wide = "wide \u00e9\u20ac\U0001F600".encode().decode("latin-1")
    assert [(row.name[:20], row.domain, row.kind) for row in rows.ranges] == [
        ("registered", "library", PUSHED), (wide, "", PUSHED), ("freed \xf0\x28\x01", "", PUSHED),
        ("", "", MARK), ("m" * 20, "", MARK), ("across threads", "", STARTED)]
    assert all(row.start <= row.end for row in rows.ranges)
    assert rows.open_ranges[-1].name == "never popped"
    main_thread = rows.attached[0].pid
    assert [row.name for row in rows.thread_names if row.thread == main_thread][-1] == "trainer"


def test_times_lie_between_readings_of_the_real_clock():
    marks = collect_one(*case("timed_marks")).ranges
    assert marks and all(int(mark.name) - 100 <= mark.start <= int(following.name) + 100
                         for mark, following in zip(marks, marks[1:]))


def test_nothing_is_recorded_while_capture_is_off():
    assert names(collect_one(*case("every_form"), level=OFF)) == []


def test_a_full_ring_drops_and_counts_and_then_recovers():
    rows = collect_one(*case("flood"))
    assert names(rows)[-2:] == ["after", "outer"]
    assert rows.counters["lost_events"] > 0
    assert len(rows.ranges) + rows.counters["lost_events"] == 7_002


def test_ranges_too_deep_are_counted_and_still_nest():
    rows = collect_one(*case("deep"))
    assert (len(rows.ranges), rows.counters) == (128, {"lost_events": 72})


def test_ended_threads_give_their_blocks_back():
    rows = collect_one(*case("short_threads"))
    assert (len(rows.ranges), rows.counters) == (1_500, {})


def test_more_live_threads_than_blocks_lose_nothing():
    rows = collect_one(*case("many_threads"))
    assert rows.counters == {}
    assert len({(row.thread, row.name) for row in rows.ranges}) == len(rows.ranges) == 3_000


def test_forked_children_leave_their_parent_s_stream_alone():
    (parent, child), _ = collect(*case("forks"))
    busy = [name for name in names(parent) if name != "parent"]
    assert busy == [f"busy {i}" for i in range(len(busy))] and "parent" in names(parent)
    assert names(child) == ["child"]


def test_attaching_leaves_no_descriptor_or_error_and_tells_the_rank():
    rows = collect_one(*case("one_range"), env=environment(RANK=5))
    assert names(rows) == ["only"] and rows.attached[0].rank == "5"


def test_a_program_runs_as_usual_when_its_wrapper_is_gone(tmp_path):
    socket = f"gone-{tmp_path}"
    run(*case("every_form"), env=environment(NVTX_INJECTION64_PATH=LIBRARY, DPROF_SOCKET=socket))


def test_a_file_size_limit_costs_the_trace_and_not_the_program():
    processes, done = collect("sh", "-c", 'ulimit -f 100; exec "$@"', "-", *case("one_range"))
    assert processes == [] and "ulimit" in done.stderr


def test_the_user_s_own_plugin_is_left_in_place():
    (rows,), done = collect("sh", "-c", 'echo $NCCL_PROFILER_PLUGIN; exec "$@"', "-",
                            *case("one_range"), env=environment(NCCL_PROFILER_PLUGIN="mine"))
    assert done.stdout == "mine\n" and "NCCL_PROFILER_PLUGIN" in rows.source("nccl").reason


def test_the_library_exports_its_entry_points_and_needs_only_the_c_library():
    symbols = run("nm", "-D", "--defined-only", "--format=just-symbols", LIBRARY).stdout.split()
    assert all(re.match("dprof_|InitializeInjection|ncclProfiler_v", name) for name in symbols)
    needed = re.findall(r"NEEDED.*\[(.*?)[.-]", run("readelf", "-d", LIBRARY).stdout)
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread", "librt", "ld"}


def test_rings_and_plugin_are_free_of_races():
    # ThreadSanitizer cannot start under some kernels' address randomisation.
    stress = built(TOOLS / "ring_stress")
    can_fix_addresses = run("setarch", "-R", "true", status=None).returncode == 0
    done = run(*(["setarch", "-R"] if can_fix_addresses else []), stress)
    assert done.stdout == "100000 collectives, 80000 records in order\n"
