"""The CUPTI side of the collector, against a fake CUPTI."""

import collections
import signal
import sys
import time

import pytest
from collected import LIGHT, OFF, fakes_environment, play
from exported import exported
from harness import WRAP, dprof, wait_until
from wrapped import job, processes, wrap


def test_a_kernel_is_demangled_and_shares_its_launch_s_correlation():
    rows = play("Cuda().launch('_Z5scalePf')", cuda=True)
    (kernel,), (call,) = rows.kernels, rows.calls
    assert (kernel.name, kernel.grid_x, kernel.block_x, kernel.registers, kernel.stream) == (
        "scale(float*)", 3, 64, 32, 7)
    assert (call.name, call.correlation) == ("cuLaunchKernelEx", kernel.correlation)
    assert rows.source("cuda").available and rows.counters == {}


@pytest.mark.parametrize("calls, expected", [
    ("all", ["cuLaunchKernelEx", "cuStreamSynchronize", "cuStreamSynchronize"]),
    ("kernel,memory", ["cuLaunchKernelEx"]),
    ("sync:200000000", ["cuStreamSynchronize"]),
    ("none", [])])
def test_backtraces_are_taken_by_kind_and_length(tmp_path, calls, expected):
    wrap(tmp_path, "--cudabacktrace", calls, sys.executable, "-c", """
from fakes import *
cuda = Cuda()
cuda.launch()
cuda.call("cuStreamSynchronize", 7)
with cuda.calling("cuStreamSynchronize", 7):
    time.sleep(0.25)""", env=fakes_environment(cuda=True))
    query = "SELECT name FROM cuda_calls WHERE stack IS NOT NULL ORDER BY start_ns"
    assert [name for (name,) in exported(tmp_path / "run.dprof")(query)] == expected


def test_correlations_stay_apart_when_their_32_bits_come_round():
    rows = play("""
        cuda = Cuda()
        cuda.correlations = iter([5, 3 * 2**30, 2**32 - 1, 5])
        for name in "abcd":
            cuda.launch(name)
            wait_for_row(f'"{name}"')
    """, cuda=True)
    expected = [5, 3 * 2**30, 2**32 - 1, 2**32 + 5]
    assert [call.correlation for call in rows.calls] == expected
    assert [kernel.correlation for kernel in rows.kernels] == expected


def test_buffers_are_reused_when_nobody_collects_them():
    rows = play("""
        no_room = c.create_string_buffer(128)
        libc.pthread_attr_init(no_room)
        libc.pthread_attr_setstacksize(no_room, c.c_size_t(1 << 46))
        libc.pthread_setattr_default_np(no_room)
        cuda = Cuda()
        records = {cuda.kernel("k", number, times=(5, 6)) for number in range(1, 60_000)}
        assert len(records) < 40_000
    """, cuda=True)
    assert "could not start its thread" in rows.source("cuda").reason


def test_a_name_s_address_may_be_used_again():
    rows = play("""
        cuda = Cuda()
        cuda.launch("first")
        wait_for_row('"first"')
        c.memmove(address_of("first"), b"other", 5)
        cuda.launch("first")
        wait_for_row('"other"')
    """, cuda=True)
    assert [kernel.name for kernel in rows.kernels] == ["first", "other"]


def test_every_node_of_every_replay_is_kept():
    rows = play("""
        cuda = Cuda()
        graph = cuda.capture(lambda: [cuda.launch(name) for name in "abc"])
        for _ in range(10):
            cuda.replay(graph)
        cuda.kernel("orphan", 0)
    """, cuda=True)
    per_launch = collections.Counter(kernel.correlation for kernel in rows.kernels)
    assert sorted(per_launch.values()) == [1] + [3] * 10


def test_impossible_times_are_counted_and_a_small_inversion_is_kept():
    rows = play("""
        cuda = Cuda()
        t = now()
        for times in [(0, 0), (t, t - 5), (2**63, 2**63 + 5), (t + 10**14, t + 10**14 + 5), (1, 2)]:
            cuda.launch("bad", times=times)
        cuda.launch("early", times=(now() - 2000, now()))
    """, cuda=True)
    assert [kernel.name for kernel in rows.kernels] == ["early"]
    assert rows.counters == {"untimed_gpu_records": 3, "mistimed_gpu_records": 2}


def test_an_unfinished_kernel_holds_back_no_other_and_is_kept_when_it_ends():
    rows = play("""
        cuda = Cuda()
        slow = cuda.launch("slow", running=True)
        cuda.launch("quick")
        wait_for_row('"quick"')
        cuda.fake.fake_finish(slow, now(), now() + 1)
    """, cuda=True)
    assert [kernel.name for kernel in rows.kernels] == ["slow", "quick"] and rows.counters == {}


def test_a_buffer_that_cupti_holds_only_briefly_is_not_read():
    rows = play("""
        cuda = Cuda()
        began = time.monotonic()
        slow = cuda.launch("slow", running=True)
        cuda.launch("quick")
        wait_for_row('"quick"')
        assert time.monotonic() - began >= 1
    """, cuda=True)
    assert [kernel.name for kernel in rows.kernels] == ["quick"]


@pytest.mark.parametrize("steps, kind_is_on, counters", [
    ("context, copy, graph, copy", [0, 0, 0, 0], {}),
    ("context, context, copy", [0, None, 1], {}),
    ("context, context, copy, graph, copy", [0, None, 1, 0, 0], {"peer_copies_untraced": 1}),
    ("context, graph, context, copy", [0, 0, 0, 0], {"peer_copies_untraced": 1})])
def test_peer_copies_are_recorded_from_the_second_context_until_the_first_graph(
        steps, kind_is_on, counters):
    rows = play(f"""
        MEMCPY2 = 22
        cuda = Cuda()
        context, copy = cuda.fake.fake_context, lambda: cuda.call("cuMemcpyPeerAsync")
        graph = lambda: cuda.capture(cuda.launch)
        for step, expected in zip([{steps}], {kind_is_on}):
            step()
            assert expected in (None, cuda.fake.fake_kind_on(MEMCPY2))
    """, cuda=True)
    assert rows.counters == counters


def test_more_kernels_than_a_buffer_holds_all_arrive():
    rows = play("""
        cuda = Cuda()
        for correlation in range(12_000):
            cuda.kernel("work", correlation)
    """, cuda=True)
    assert sorted(kernel.correlation for kernel in rows.kernels) == list(range(12_000))


def test_windows_open_and_close_with_cupti_set_up_once():
    rows = play("""
        cuda = Cuda()
        for window in range(3):
            cuda.launch("outside")
            cuda.call("cuProfilerStart")
            cuda.set_level(2)
            cuda.launch("inside")
            cuda.set_level(window % 2)
        assert cuda.variable("clocks").value == cuda.variable("subscribers").value == 1
    """, cuda=True, level=OFF)
    assert [kernel.name for kernel in rows.kernels] == ["inside"] * 3
    assert [call.name for call in rows.calls] == ["cuProfilerStart", "cuLaunchKernelEx"] * 3


def test_waits_inside_a_capture_order_nothing():
    rows = play("""
        cuda = Cuda()
        def join(event):
            cuda.call("cuEventRecord", event, 7)
            cuda.call("cuStreamWaitEvent", 8, event)
            cuda.call("cuEventRecord", event + 1, 8)
        cuda.capture(lambda: join(50))
        join(60)
    """, cuda=True)
    assert [(row.kind, row.event, row.stream) for row in rows.syncs] == [
        (0, 60, 7), (1, 60, 8), (0, 61, 8)]


def test_a_process_killed_in_a_wait_says_which():
    rows = play("""
        with Cuda().calling("cuStreamSynchronize", 7):
            os.kill(os.getpid(), 9)
    """, cuda=True, status=128 + signal.SIGKILL)
    assert rows.open_ranges[-1].name == "cuStreamSynchronize"


def test_cupti_is_left_to_an_earlier_subscriber():
    rows = play("""
        cuda = Cuda(other_subscribers=1)
        assert cuda.launch() is None and cuda.variable("clocks").value == 0
    """, cuda=True)
    assert not rows.source("cuda").available and "another profiler" in rows.source("cuda").reason


def test_a_later_client_that_takes_the_records_and_frees_a_buffer_is_noticed():
    rows = play("""
        cuda = Cuda()
        cuda.launch(running=True)
        cuda.fake.fake_take_buffer_away()
        time.sleep(1.3)
        for _ in range(50):
            cuda.launch()
    """, cuda=True)
    assert not rows.source("cuda").available and "took over" in rows.source("cuda").reason


def test_records_that_are_slow_to_appear_are_not_taken_for_another_client():
    rows = play("""
        import time
        cuda = Cuda()
        cuda.variable("taken_over").value = 1
        for _ in range(50):
            cuda.launch()
        time.sleep(0.5)
        cuda.variable("taken_over").value = 0
        cuda.launch()
    """, cuda=True)
    assert rows.source("cuda").available and len(rows.kernels) == 1


def test_a_missing_cupti_is_named():
    rows = play("""
        os.environ["DPROF_CUPTI"] = "/absent/libcupti.so"
        assert dprof.InitializeInjection() == 1
    """)
    assert not rows.source("cuda").available


@pytest.mark.parametrize("dropped, counters", [
    (5, {"lost_events": 5}), (-1, {"gpu_losses_unknown": 1})])
def test_cupti_s_own_losses_are_counted_or_called_unknown(dropped, counters):
    assert play(f"Cuda().variable('dropped').value = {dropped}", cuda=True).counters == counters


@pytest.mark.parametrize("ending, status", [
    ("libc.exit(7)", 7), ("libc.abort()", 128 + signal.SIGABRT),
    ("os.kill(os.getpid(), 15)", 128 + signal.SIGTERM),
    ("on_another_thread(lambda: libc.exit(3))", 3)])
@pytest.mark.parametrize("level", [LIGHT, 2])
def test_the_exit_status_is_the_program_s_in_mid_traffic(ending, status, level):
    play(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        cuda = Cuda()
        def traffic():
            while True:
                cuda.launch()
        threading.Thread(target=traffic).start()
        time.sleep(0.02)
        {ending}
        time.sleep(60)
    """, cuda=True, level=level, status=status)


def test_a_forked_child_s_exit_flushes_nothing_of_its_parent_s():
    rows = play("""
        cuda = Cuda()
        for _ in range(20):
            cuda.launch()
            if os.fork() == 0:
                libc.exit(0)
            assert os.wait()[1] == 0
    """, cuda=True)
    assert len(rows.kernels) == 20


def test_a_window_opens_when_cupti_is_ready_rather_than_when_it_was_asked_for(tmp_path):
    script = """
from fakes import *
cuda = Cuda()
cuda.variable("enable_ms").value = 500
Nccl(size=1, rank=0)
print(flush=True)
while not cuda.fake.fake_callbacks_on(b"cuStreamSynchronize"):
    time.sleep(0.01)
time.sleep(0.1)
cuda.launch()
"""
    directory = tmp_path / "run.dprof"
    with job(tmp_path, WRAP, "-o", directory, "--start-later", "true", sys.executable, "-c", script,
             env=fakes_environment(cuda=True)) as wrapper:
        wrapper.stdout.readline()
        wait_until(lambda: processes(directory), "the rank to connect", 30)
        asked = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
        dprof("start", directory)
        assert wrapper.wait(60) == 0
    (process,) = processes(directory)
    assert process["kernels"] == 1 and process["captures"][-1]["time"] >= asked + 500_000_000
