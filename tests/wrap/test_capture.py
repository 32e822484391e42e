"""The flags that choose what is recorded, and when."""

import signal

import pytest

from harness import BIN, WRAP, built, dprof, findings, mpirun, report, run, wait_until
from wrapped import job, levels, processes, python, ranges, wrap

TEN_STEPS = python("""
work("setup")
for step in range(10):
    nvtx.push(b"step %d" % step)
    work("layer"); work("layer")
    nvtx.pop()
""")


def only_rank(folder):
    [rank] = processes(folder / "run.dprof")
    return rank


def steps_of(rank):
    return [int(name[5:]) for name in ranges(rank) if name.startswith("step ")]


def test_iterations_keeps_exactly_those_steps(tmp_path):
    done = wrap(tmp_path, "--iterations", "3-4", *TEN_STEPS)
    rank = only_rank(tmp_path)
    assert ranges(rank) == ["step 3", "layer", "layer", "step 4", "layer", "layer"]
    assert levels(rank) == ["off", "full", "off"]
    assert "counts the range 'step'" in done.stderr


def test_iteration_names_the_range_that_is_counted(tmp_path):
    wrap(tmp_path, "--iteration", "layer", "--iterations", "18-", *TEN_STEPS)
    assert ranges(only_rank(tmp_path)) == ["layer", "layer"]


def test_collectives_of_the_chosen_iterations_all_match(tmp_path):
    run(*mpirun(3), WRAP, "--report", "false", "--iterations", "2-4", built(BIN / "train-mpi"),
        "--steps", 8, cwd=tmp_path)
    result = report(tmp_path / "train-mpi.dprof")
    assert [row["name"] for row in result["iterations"]] == ["step 2", "step 3", "step 4"]
    assert result["collectives"]["matched"] > 0
    assert result["collectives"]["partial"] == result["collectives"]["unmatched"] == 0


@pytest.mark.parametrize("action, kept", [
    ("stop-shutdown", ["hot"]), ("stop", ["hot"]), ("repeat", ["hot"] * 3),
    ("repeat:2", ["hot"] * 2), ("none", ["hot", "cold", "hot", "cold", "hot"])])
def test_an_nvtx_range_opens_the_capture_and_its_end_does_as_told(tmp_path, action, kept):
    wrap(tmp_path, "-c", "nvtx", "-p", "hot@*", f"--capture-range-end={action}",
         *python("for _ in range(3): work('cold'); work('hot')"))
    assert ranges(only_rank(tmp_path)) == kept


def test_a_range_that_is_still_open_is_recorded_as_it_goes_with_its_helpers(tmp_path):
    code = """
def helper(name):
    if os.fork() == 0: work(name); os._exit(0)
    os.wait()
work('cold'); helper('early'); nvtx.push(b'hot'); helper('inside'); steps_until('go')"""
    with job(tmp_path, WRAP, "-o", "run.dprof", "-c", "nvtx", "-p", "hot", *python(code)):
        wait_until(lambda: any(map(steps_of, processes(tmp_path / "run.dprof"))), "a stored step")
        assert ranges(only_rank(tmp_path))[0] == "step 0"
        helpers = processes(tmp_path / "run.dprof", "helper")
        assert sum(map(ranges, helpers), []) == ["inside"]


def test_a_trigger_that_never_fires_is_reported(tmp_path):
    for flags, said in ((["-c", "nvtx", "-p", "setup@elsewhere"], "no NVTX range 'setup'"),
                        (["-c", "cudaProfilerApi"], "cudaProfilerStart was not called"),
                        (["--iterations", "50"], "iteration 50 was not reached")):
        assert said in wrap(tmp_path, "-f", "true", *flags, *TEN_STEPS).stderr
        assert ranges(only_rank(tmp_path)) == []


def test_delay_and_duration_bound_the_capture_and_the_job_goes_on(tmp_path):
    with job(tmp_path, WRAP, "-o", "run.dprof", "-y", "0.5", "-d", "2",
             *python("steps_until('go')\nprint('finished')")) as wrapper:
        wait_until(lambda: [levels(rank) for rank in processes(tmp_path / "run.dprof")] == [
            ["off", "full", "off"]], "the capture to end")
        (tmp_path / "go").touch()
        assert wrapper.communicate(timeout=60)[0] == "finished\n"
    rank = only_rank(tmp_path)
    start, opened, closed = (change["time"] for change in rank["captures"])
    assert opened - start >= 0.5e9 and closed - start >= 2.5e9
    assert all(opened <= row["start"] for row in rank["ranges"]) and steps_of(rank)


@pytest.mark.parametrize("flags, number", [
    (["-d", "0.2", "--kill", "sigterm"], signal.SIGTERM),
    (["--iterations", "2-3", "--kill", "9"], signal.SIGKILL)])
def test_kill_ends_the_job_after_the_capture(tmp_path, flags, number):
    wrap(tmp_path, *flags, *python("steps_until('never')"), status=-number)


def test_start_and_stop_open_windows_on_all_ranks(tmp_path):
    directory = tmp_path / "train-mpi.dprof"

    def await_levels(wanted):
        wait_until(lambda: [levels(rank) for rank in processes(directory)] == [wanted] * 2, wanted)

    with job(tmp_path, *mpirun(2), WRAP, "--start-later", built(BIN / "train-mpi"), "--steps",
             100_000) as launcher:
        assert "dprof start train-mpi.dprof" in launcher.stderr.readline()
        await_levels(["off"])
        assert [rank["operations"] for rank in processes(directory)] == [[], []]
        for window in range(2):
            before = len(steps_of(processes(directory)[0]))
            dprof("start", directory)
            wait_until(lambda: len(steps_of(processes(directory)[0])) > before + 3, "some steps")
            dprof("stop", directory)
            await_levels(["off"] + ["full", "off"] * (window + 1))
        result = report(directory)
    assert result["collectives"]["matched"] >= 4
    assert findings(result, "hang") == findings(result, "mismatch") == []


def test_sample_mode_opens_its_periodic_windows_on_all_ranks_together(tmp_path):
    def windows():
        return [[(change["time"], after["time"])
                 for change, after in zip(rank["captures"], rank["captures"][1:])
                 if change["level"] == "full"] for rank in processes(tmp_path / "run.dprof")]

    # Rank 1 starts late, so a timer of its own would be out of step.
    with job(tmp_path, *mpirun(2), "sh", "-c", 'sleep 0.$((OMPI_COMM_WORLD_RANK * 7)); exec "$@"',
             "-", WRAP, "-o", "run.dprof", "--mode", "sample", "--detail-every", "1.5",
             "--detail-for", "0.6", *python("steps_until('go')")) as launcher:
        def coincide():
            first, second = (windows() + [[], []])[:2]
            return any(max(a[0], b[0]) < min(a[1], b[1]) for a in first for b in second)

        wait_until(coincide, "a window on both ranks")
        (tmp_path / "go").touch()
        assert launcher.wait(60) == 0
    for rank in processes(tmp_path / "run.dprof"):
        assert levels(rank)[:3] == ["light", "full", "light"]
        assert steps_of(rank) == list(range(len(steps_of(rank))))


def test_sample_mode_opens_a_window_after_a_slow_step(tmp_path):
    code = "for step in range(30): work(f'step {step}', 0.01)\nsteps_until('go', 0.3)"
    directory = tmp_path / "run.dprof"
    with job(tmp_path, WRAP, "-o", "run.dprof", "--mode", "sample", "--detail-every", "1000",
             *python(code)):
        wait_until(lambda: any("full" in each for each in map(levels, processes(directory))),
                   "a window")


def test_trace_leaves_out_what_it_does_not_name(tmp_path):
    for traces, has_ranges, has_calls in (("nvtx", True, False), ("mpi", False, True)):
        run(*mpirun(1), WRAP, "-o", "run.dprof", "-f", "true", "--report", "false", f"-t={traces}",
            built(BIN / "train-mpi"), "--steps", 2, cwd=tmp_path)
        rank = only_rank(tmp_path)
        assert (bool(ranges(rank)), bool(rank["calls"])) == (has_ranges, has_calls)


def test_osrt_threshold_keeps_only_long_calls(tmp_path):
    code = "ctypes.CDLL(None).usleep(100); ctypes.CDLL(None).usleep(300_000)"
    wrap(tmp_path, "-t", "osrt", "--osrt-threshold", "250000000", *python(code))
    lengths = [row["end"] - row["start"] for row in only_rank(tmp_path)["ranges"]
               if row["name"] == "usleep"]
    assert lengths and min(lengths) >= 250_000_000


def test_cpu_activity_is_sampled_only_on_request(tmp_path):
    code = python("work('a')\nwhile time.process_time() < 0.4: pass")
    wrap(tmp_path, *code)
    assert (only_rank(tmp_path)["stacks"], only_rank(tmp_path)["states"]) == (0, 0)
    wrap(tmp_path, "-f", "true", "-s", "process-tree", "--sampling-frequency", "1000", *code)
    rank = only_rank(tmp_path)
    assert rank["states"] > 0
    assert rank["stacks"] > 0 or {"source": "cpu_samples", "available": False} in rank["sources"]


def test_host_counters_can_be_turned_off(tmp_path):
    wrap(tmp_path, "--nic-metrics=false", "--gpu-metrics-devices=none", *python("work('a', 0.2)"))
    assert sum(host["counters"] for host in processes(tmp_path / "run.dprof", "host")) == 0


def test_stats_follow_the_report(tmp_path):
    done = run(WRAP, "--stats=true", *TEN_STEPS, cwd=tmp_path)
    assert "nvtx_sum" in done.stderr and done.stdout == ""


def test_each_nsys_flag_that_dprof_lacks_gets_a_line_and_the_job_runs(tmp_path):
    done = wrap(tmp_path, "-w", "true", "--cuda-memory-usage=true", "-t", "nvtx,cublas",
                "--cuda-graph-trace=node", "--cudabacktrace=kernel:500", *python("work('a')"))
    for named in ("--show-output", "--cuda-memory-usage", "-t cublas"):
        assert done.stderr.count(named) == 1
    assert ranges(only_rank(tmp_path)) == ["a"]
    assert "--cuda-memory-usage" not in run(WRAP, "--help").stdout
