"""From a finding or a kernel to the code: the flame graph, and a kernel's origin and line."""

import sys

import pytest
from browser import viewer
from foreign_traces import ALL_REDUCE, collective, event, kernel, launch, write_kineto
from harness import WRAP, run
from late_rank_trace import HOSTILE
from viewer_page import ENTER, details, find, html, place_with


def write_coded_job(folder, decode_us=5000, suffix=""):
    """Twelve steps on three ranks. Each decodes for 1 ms and multiplies for 2 ms, but rank 1
    decodes for `decode_us`, and step 8 also evaluates for 300 ms on all ranks."""
    for rank in range(3):
        events, start = [], 1000
        for step in range(12):
            pause = 300_000 * (step == 8)
            length, own = pause + decode_us + 2500, decode_us if rank == 1 else 1000
            ready = start + pause + own
            rest = start + length - ready
            events += [
                event("user_annotation", f"ProfilerStep#{step}", start, length),
                event("python_function", "train.py(10): step", start, length),
                *[event("python_function", "train.py(50): evaluate", start, pause)] * (step == 8),
                event("python_function", f"data.py(88): decode{suffix}", start + pause, own),
                event("python_function", "nn.Module: Block_0", ready, 50),
                event("python_function", "model.py(7): forward", ready + 1, 48),
                event("cpu_op", "aten::mm", ready + 2, 40, Input_Dims=[[8, 16], [16, 4]],
                      Input_type=["float", "float"]),
                launch(ready + 3, 2 * step + 1), launch(ready + 60, 2 * step + 2),
                kernel("gemm", ready + 10, 2000, correlation=2 * step + 1),
                kernel(ALL_REDUCE, ready + 2010, rest - 2020,
                       correlation=2 * step + 2, **collective("allreduce", [0, 1, 2])),
                event("cuda_runtime", "cudaDeviceSynchronize", ready + 70, rest - 75)]
            start += length
        write_kineto(folder / f"rank{rank}.json", events, rank, world_size=3, host_name="a")
    return folder


@pytest.fixture(scope="module")
def coded_job(tmp_path_factory):
    return write_coded_job(tmp_path_factory.mktemp("code") / "job")


@pytest.fixture(scope="module", params=["saved", "served"])
def page(request, coded_job):
    if request.param == "saved":
        yield html(coded_job, coded_job.parent)
    else:
        with viewer(coded_job, cache=coded_job.parent) as address:
            yield address


def listed(browser):
    return [line.split("\t") for line in browser.text(".flame tbody tr").split("\n")]


def compare(browser, title):
    picker = browser.one("[aria-label=Comparison]")
    next(one for one in picker.find_elements("tag name", "option") if title in one.text).click()
    browser.settle()


def test_one_click_sets_the_blamed_rank_against_its_peers(browser, page):
    browser.open(page)
    straggler = next(one for one in browser.all(".finding") if "Straggler" in one.text)
    assert "data.py:88" in straggler.find_element("css selector", ".where").text
    straggler.find_element("xpath", ".//button[text()='Compare the code']").click()
    browser.settle()
    assert listed(browser)[0] == ["decode (data.py:88)", "5.00 ms", "1.00 ms", "+4.00 ms"]
    assert "decode (data.py:88)" in browser.text(".flame-graph .more")
    browser.press_button("Swap sides")
    place_with(browser, view="flame", of="0,2/steady", against="1/steady")
    browser.open(browser.driver.current_url)
    assert listed(browser)[-1] == ["decode (data.py:88)", "1.00 ms", "5.00 ms", "−4.00 ms"]


def test_a_slow_step_is_set_against_a_steady_one(browser, page):
    browser.open(page + "#view=flame")
    compare(browser, "The slow steps")
    assert listed(browser)[0] == ["evaluate (train.py:50)", "300 ms", "0 ns", "+300 ms"]


def test_gpu_time_goes_by_module_operator_and_kernel_and_a_click_zooms(browser, page):
    browser.open(page + "#view=flame")
    browser.press_button("Modules and operators")
    assert ["Block_0 · aten::mm", "2.00 ms"] in listed(browser)
    whole = browser.frame(".flame-graph")["width"]
    assert browser.frame(".flame-graph .compute")["width"] < whole / 2
    browser.click(".flame-graph .operator")
    assert browser.text(".flame-graph button").split() == ["all", "Block_0", "aten::mm", "gemm"]
    assert browser.frame(".flame-graph .compute")["width"] == whole


def test_one_run_is_set_against_another_and_any_part_can_be_asked_for(browser, coded_job, tmp_path):
    before = write_coded_job(tmp_path / "before", decode_us=2000)
    with viewer(coded_job, "--baseline", before, cache=tmp_path) as address:
        browser.open(address + "#view=flame")
        compare(browser, f"against {before}")
        assert ["decode (data.py:88)", "2.33 ms", "1.33 ms", "+1.00 ms"] in listed(browser)
        field = browser.one("[aria-label=Ranks]")
        field.clear()
        field.send_keys("2" + ENTER)
        browser.settle()
        assert "of 1 rank and 11 steps, against that of 3 ranks" in browser.text(".flame .note")
        browser.leave()


def test_a_kernel_gives_its_module_operator_shapes_and_place_in_the_code(browser, page):
    browser.open(page + "#view=timeline")
    find(browser, "gemm")
    shown = details(browser)
    assert [shown[fact] for fact in ["Module", "Operator", "Shapes", "Launched in"]] == [
        "Block_0", "aten::mm", "float32[8,16], float32[16,4]", "forward (model.py:7)"]


def test_hostile_frames_stay_text(browser, tmp_path):
    browser.open(html(write_coded_job(tmp_path / "job", suffix=HOSTILE), tmp_path) + "#view=flame")
    assert HOSTILE in browser.text(".flame-graph") and HOSTILE in browser.text(".flame tbody")
    assert browser.script("return [window.hacked, document.images.length]") == [None, 0]


def test_a_live_jobs_samples_are_a_track_of_lines_and_a_flame_graph(browser, tmp_path):
    (tmp_path / "job.py").write_text("import time\ndef nap():\n    time.sleep(1)\nnap()\n")
    run(WRAP, "-o", tmp_path / "run", "--report", "false", sys.executable, tmp_path / "job.py")
    browser.open(html(tmp_path / "run", tmp_path) + "#view=timeline")
    find(browser, "nap (")
    shown, line = details(browser), f"nap ({tmp_path}/job.py:3)"
    assert (shown["title"], shown["On"]) == (line, "Rank 0 · Python, sampled")
    assert shown["Stack"].endswith("job.py:4)")
    browser.press_button("Flame graph")
    assert listed(browser)[0][0] == "nap (job.py:3)"
