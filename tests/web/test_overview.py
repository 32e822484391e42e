"""The overview's figures: each says what it is a share of, and parts add up."""

import re
import shutil

import pytest
from foreign_traces import ALL_REDUCE, collective, event, kernel, launch, write_kineto
from foreign_traces import write_job as write_overlapping_job
from harness import FIXTURES, report, wait_until
from timed_steps_trace import write_steps
from viewer_page import PAGE_DOWN, details, html, in_sight, place_with, table_rows

UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}


def durations(text):
    return [float(number.replace("−", "-")) * UNITS[unit]
            for number, unit in re.findall(r"(−?[\d.]+) (ns|µs|ms|s)\b", text)]


def test_it_leads_with_the_verdict_and_a_budget_that_adds_up(browser, saved, late_job):
    result = report(late_job)
    browser.open(saved)
    cards = [card.get_attribute("data-card") for card in browser.all("[data-card]")]
    assert cards[:5] == ["verdict", "budget", "findings", "layout", "classes"]
    assert result["findings"][0]["message"].replace("`", "") in browser.text("[data-card=verdict]")
    step, *parts = durations(browser.text(".figure strong"))
    assert step == pytest.approx(result["steady"]["mean_step_ns"], 0.005)
    assert len(parts) >= 4 and sum(parts) == pytest.approx(step, 0.005)


@pytest.mark.parametrize("options, key", [([], "step_gain"), (["--iteration", "none"], "gain")])
def test_a_gain_shows_the_time_that_it_is_a_share_of(browser, tmp_path, late_job, options, key):
    finding = report(late_job, *options)["findings"][0]
    browser.open(html(late_job, tmp_path, *options))
    gain, base = durations(browser.one(".finding .gain").text)
    assert gain == pytest.approx(finding[f"{key}_ns"], 0.005)
    assert 100 * gain / base == pytest.approx(finding[f"{key}_pct"], 0.01)


def test_a_bar_is_as_long_as_its_step_though_a_rank_started_late(browser, tmp_path):
    for rank, start in enumerate([1000, 9000]):
        write_kineto(tmp_path / f"job/rank{rank}.json", [
            event("user_annotation", "ProfilerStep#0", start, 21_000 - start), launch(start + 1, 1),
            kernel("gemm", start + 10, 20_990 - start, correlation=1)], rank, host_name="a")
    browser.open(html(tmp_path / "job", tmp_path))
    frame = in_sight(browser, "[data-card=breakdown] canvas")
    length, *parts = durations(browser.hover(frame["right"] - 50, frame["y"] + 100))
    assert length == 20e6 and parts[4] == 4e6 and sum(parts[:5]) == pytest.approx(length, 0.005)


def test_waiting_that_was_not_measured_is_not_zero(browser, tmp_path):
    browser.open(html(write_steps(tmp_path / "job", [10] * 4, ranks=[0]), tmp_path))
    for card in ["budget", "waits"]:
        assert "waiting was not measured" in browser.text(f"[data-card={card}]")
    assert "Waiting" not in table_rows(browser, "ranks")[0]
    result = report(tmp_path / "job")
    for figures in (result["typical"], result["ranks"][0]["totals"], result["steady"]["mean"],
                    result["iterations"][0]["ranks"][0]):
        assert figures["wait_ns"] is None and figures["unmatched_comm_ns"] == figures["comm_ns"] > 0
    frame = in_sight(browser, "[data-card=heat] canvas")
    assert "Waiting\n–" in browser.hover(frame["right"] - 20, frame["y"] + 10)


def test_steps_go_by_class_and_neither_warm_up_nor_a_slow_one_flattens_the_rest(browser, tmp_path):
    job = write_steps(tmp_path / "job", [6000, *[10] * 9, 900, *[10] * 9])
    browser.open(html(job, tmp_path))
    assert "10.0 ms\nmean of 18 steady steps\nCompute\n9.79 ms" in browser.text(".figures")
    assert [(row["Class"], row["Iterations"], row["Total"])
            for row in table_rows(browser, "classes")] == [
        ("Warm-up", "0", "6.00 s"), ("Steady", "1-9,11-19", "180 ms"), ("Slow", "10", "900 ms")]
    chart = "[data-card=breakdown] canvas"
    frame = in_sight(browser, chart)
    assert "(ProfilerStep#0), warm-up" in browser.hover(frame["x"] + 70, frame["y"] + 100)
    last_bar = frame["right"] - 12
    assert (browser.colour_at(chart, last_bar, frame["y"] + 60) ==
            browser.colour_at(chart, last_bar, frame["y"] + 200) != [255, 255, 255])
    browser.click("[data-card=classes] tbody tr:last-child")
    assert int(browser.place()["mark"]) == report(job)["iterations"][10]["start_ns"]


def test_the_layout_marks_the_blamed_rank_and_leads_to_it(browser, saved):
    browser.open(saved)
    assert (browser.text(".rank").split(), browser.text(".rank.blamed")) == (["0", "1"], "1")
    browser.click(".rank.blamed")
    assert (browser.place()["rank"], browser.place()["finding"]) == ("1", "0")


def test_a_filtered_page_says_what_it_leaves_out_and_keeps_the_waits(browser, tmp_path, late_job):
    browser.open(html(late_job, tmp_path, "--ranks", "0", "--iterations", "1-2"))
    assert "leaves out rank 1" in browser.text(".filter")
    assert "keeps only 1-2" in browser.text(".filter")
    assert browser.text(".run-facts").startswith("1 of 2 ranks  ·  2 chosen iterations")
    assert browser.one(".finding .tag").text == "rank 1"
    frame = in_sight(browser, "[data-card=waits] canvas")
    assert browser.hover(frame["x"] + 100, frame["y"] + 30).split("\n") == [
        "Rank 0 waiting for rank 1", "In the chosen iterations", "8.00 ms"]


def test_kernels_of_one_short_name_are_told_apart_and_each_row_opens_its_own(browser, tmp_path):
    names = [f"void at::elementwise<{arguments}>(int)"
             for arguments in ["4, Gelu<float>", "4, Gelu<half>", "4, Add<2, 8>", "4, Add<8, 2>"]]
    events = [kernel(name, 1000 * (4 * turn + i), 500 - i)
              for turn in range(3) for i, name in enumerate(names)]
    browser.open(html(write_kineto(tmp_path / "rank0.json", events, 0, world_size=1), tmp_path))
    shown = [row["Kernel"] for row in table_rows(browser, "kernels")]
    assert shown[:2] == ["elementwise Gelu float", "elementwise Gelu half"]
    assert len(set(shown)) == 4
    browser.click("[data-card=kernels] tbody tr:last-child")
    assert details(browser)["Kernel"] == names[3]
    assert browser.text(".search .answer") == "1 of 3"
    browser.press_button("Next match")
    assert details(browser)["Kernel"] == names[3]
    place_with(browser, at="7000000")


def test_the_worst_overlap_is_the_hottest(browser, tmp_path):
    job = write_overlapping_job(tmp_path / "job")
    hidden = [event("user_annotation", f"ProfilerStep#{step}", 1000 + step * 1000, 900)
              for step in range(3)]
    for step in range(3):
        start = 1000 + step * 1000
        hidden += [kernel("gemm", start + 10, 800),
                   kernel(ALL_REDUCE, start + 310, 200, 20, **collective("allreduce", [0, 1]))]
    write_kineto(job / "worker1.json", hidden, 1, host_name="a")
    browser.open(html(job, tmp_path) + "#metric=overlap_pct")
    chart = "[data-card=heat] canvas"
    frame = in_sight(browser, chart)
    half, whole = [(frame["right"] - 10, frame["y"] + y) for y in (10, 40)]
    assert "Overlap\n50.0%" in browser.hover(*half) and "Overlap\n100.0%" in browser.hover(*whole)
    assert sum(browser.colour_at(chart, *half)) < sum(browser.colour_at(chart, *whole)) / 2


def test_page_down_scrolls_without_a_click(browser, saved):
    browser.open(saved)
    browser.type(PAGE_DOWN)
    wait_until(lambda: browser.frame(".cards")["y"] < -300, "the overview to scroll")


def test_two_runs_of_one_program_have_different_headings(browser, tmp_path):
    for name in ["before", "after"]:
        shutil.copytree(FIXTURES / "gpu/overlap", tmp_path / name)
        browser.open(html(tmp_path / name, tmp_path))
        assert name in browser.driver.title and browser.text("h1").endswith(f"/{name}")
