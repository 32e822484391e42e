"""The wrapper reads the stack of each Python that it knows, whatever the thread is doing."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from exported import exported
from harness import SOURCE, report, run, stats
from wrapped import wrap

CASES = Path(__file__).parent / "stack_cases.py"


def python_of(version):
    """scripts/test puts each in build-pythons/."""
    own = SOURCE / "build-pythons" / version / "bin" / "python"
    python = own if own.exists() else shutil.which(f"python{version}")
    # pyenv has a stand-in on the PATH for versions that it will not run.
    if not python or run(python, "-V", status=None).returncode != 0:
        pytest.skip(f"there is no Python {version}")
    return python


def line_marked(mark):
    return next(number for number, text in enumerate(CASES.read_text().splitlines(), 1)
                if f"  # {mark}" in text)


def samples_of(folder):
    return exported(folder / "run.dprof")("SELECT DISTINCT stack, state FROM python_samples")


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_each_frame_has_its_function_file_and_line(tmp_path, version):
    script = tmp_path / "ünïcode (1)" / "cases.py"
    script.parent.mkdir()
    shutil.copy(CASES, script)
    wrap(tmp_path, python_of(version), script, 0.4)
    samples = [(stack.splitlines(), state) for stack, state in samples_of(tmp_path) if stack]
    innermost = {(frames[0], state) for frames, state in samples}
    method = "测量" if version == "3.10" else "Größe.测量"
    for function, mark, state in [
            ("sleeps", "asleep", "sleeping"), ("spins", "spinning", "running"),
            ("holds_the_lock", "holding", "running"), ("reads", "reading", "in I/O"),
            ("generates", "generating", "sleeping"), ("awaits", "awaiting", "sleeping"),
            (method, "called back", "sleeping")]:
        assert (f"{function} ({script}:{line_marked(mark)})", state) in innermost
    for number in range(3):
        assert (f"<module> (made_{number}.py:{300 * number + 201})", "sleeping") in innermost

    call = CASES.read_text().splitlines().index("asyncio.run(awaits())") + 1
    frames = next(frames for frames, _ in samples if frames[0].startswith("awaits"))
    assert frames[-1] == f"<module> ({script}:{call})"
    assert frames[-2].startswith(f"run (python{version}/asyncio/runners.py:")


def test_the_time_of_a_line_is_what_the_program_measures(tmp_path):
    script = tmp_path / "job.py"
    script.write_text("import time\ntime.sleep(0.5)\nspent = 0\nfor _ in range(100):\n"
                      "    start = time.monotonic(); time.sleep(0.015); "
                      "spent += time.monotonic() - start\n    time.sleep(0.005)\nprint(spent)\n")
    spent_s = float(wrap(tmp_path, sys.executable, script).stdout)
    (row,) = [row for row in stats(tmp_path / "run.dprof", "line_sum") if row["Line"] == "5"]
    assert row["File"] == str(script)
    assert int(row["Total Time (ns)"]) / 1e9 == pytest.approx(spent_s, rel=0.25)


def test_neither_source_text_nor_values_are_stored(tmp_path):
    wrap(tmp_path, sys.executable, "-c", "import time\nhidden = 'password'; time.sleep(0.5)")
    stacks = [stack for stack, _ in samples_of(tmp_path)]
    assert "<module> (<string>:2)" in stacks
    assert not any(word in json.dumps(stacks) for word in ("hidden", "password"))


def test_a_standstill_takes_few_rows(tmp_path):
    wrap(tmp_path, "--python-sampling-frequency", "2000", sys.executable, "-c",
         "import time; time.sleep(3)")
    ((count,),) = exported(tmp_path / "run.dprof")("SELECT count(*) FROM python_samples")
    assert 5 < count < 1000


def test_sampling_can_be_turned_off(tmp_path):
    wrap(tmp_path, "--python-sampling", "false", sys.executable, "-c",
         "import gc, time; gc.collect(); time.sleep(0.3)")
    assert samples_of(tmp_path) == []


def test_a_python_that_is_not_known_is_reported(tmp_path):
    wrap(tmp_path, sys.executable, "-S", "-c", """
import time, _dprof.recorder
recorder = _dprof.recorder.Recorder()
recorder.library.dprof_follow_python_thread(0, 399, 0)
recorder.records_launches()
time.sleep(0.5)""")
    result = report(tmp_path / "run.dprof")
    reasons = {row["source"]: row["reason"] for row in result["quality"]["unavailable"]}
    assert "this is 3.99" in reasons["python_stacks"]
