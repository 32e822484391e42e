"""The page on GPU memory, on a long job's history, and on a search that is ahead of its index."""

from browser import viewer
from foreign_traces import event, kernel, launch, write_kineto
from harness import TOOLS, WRAP, built, mpirun, report, run, wait_until
from memory_trace import MIB, STEP_US, reading, write_memory_job
from timed_steps_trace import write_steps
from viewer_page import ENTER, details, find, html, in_sight, place_with, table_rows

# Holds back every answer that needs the index, until the test calls `finishIndex`.
HOLD_THE_INDEX = """
const ask = window.fetch;
const indexed = new Promise((resolve) => { window.finishIndex = resolve; });
window.fetch = async (address) => {
  if (address.startsWith("api/match")) await indexed;
  return ask(address);
};"""


def across(browser, card, share):
    """A point that is a share of the way across a card's chart."""
    frame = in_sight(browser, f"[data-card={card}] canvas")
    return frame["x"] + 68 + share * (frame["width"] - 68), frame["y"] + 100


def test_memory_is_shown_by_rank_and_over_the_run(browser, tmp_path):
    leak = [100 + 20 * step for step in range(20)]
    browser.open(html(write_memory_job(tmp_path / "job", 20 * [100], 20 * [100], leak), tmp_path))
    assert "Rank 2's GPU memory grows by 20.0 MiB a step" in browser.text(".finding.stopping")
    assert "Rank 2 peaks at 680 MiB. Well above the median of 300 MiB: rank 2." in browser.text(
        "[data-card=memory]")
    assert browser.hover(*across(browser, "memory", 0.1)).split("\n")[:3] == [
        "Rank 0", "Peak", "300 MiB"]
    assert browser.hover(*across(browser, "course", 0.99)).split("\n")[:3] == [
        "Rank 2, iteration 19", "Kept between steps", "480 MiB"]
    browser.click("[data-card=course] option:last-child")
    assert browser.hover(*across(browser, "course", 0.98)).split("\n")[:3] == [
        "Rank 1, iteration 19", "Kept between steps", "100 MiB"]
    browser.click_at(*across(browser, "memory", 0.9))
    place_with(browser, rank="2")


def test_an_out_of_memory_error_leads_the_page(browser, tmp_path):
    error = reading(3 * STEP_US + 2000, 8000 * MIB, "[OutOfMemory]", Bytes=500 * MIB)
    browser.open(html(write_memory_job(tmp_path / "job", 3 * [100], last_events=[error]), tmp_path))
    assert "Rank 0 ran out of GPU memory" in browser.text("[data-card=verdict]")
    browser.click(".finding.stopping button")
    place = place_with(browser, view="timeline")
    assert int(place["from"]) < (3 * STEP_US + 1000) * 1000 <= int(place["to"])


def test_a_short_run_without_readings_has_none_of_these_cards(browser, saved):
    browser.open(saved)
    assert browser.all("[data-card=memory], [data-card=history], [data-card=kernel_counters]") == []


def test_the_history_marks_where_steps_changed(browser, tmp_path):
    events, start = [], 1000
    for step in range(200):
        length = 1000 if step < 120 else 1500
        events += [event("user_annotation", f"ProfilerStep#{step}", start, length - 1),
                   launch(start + 5, step + 1),
                   kernel("gemm", start + 20, length - 30, correlation=step + 1)]
        start += length
    write_kineto(tmp_path / "trace.json", events)
    browser.open(html(tmp_path / "trace.json", tmp_path))
    assert "Steps grew 50% at iteration 120" in browser.text("[data-card=history] .change")
    assert browser.hover(*across(browser, "history", 0.9)).split("\n")[1:3] == [
        "Duration", "1.50 ms"]


def test_the_keys_reach_every_iteration_of_a_long_run(browser, tmp_path):
    with viewer(write_steps(tmp_path, 5000 * [1]), cache=tmp_path / "cache") as address:
        browser.open(address + "#view=timeline&from=0&to=1000000")
        for key, iteration in [*(("]", number) for number in range(1, 7)), ("[", 5), ("[", 4)]:
            browser.type(key)
            wait_until(lambda: (int(browser.place()["from"]) + int(browser.place()["to"]))
                       // 2_000_000 == iteration, f"iteration {iteration}")
        browser.leave()


def test_the_history_of_an_evicted_run_leads_to_a_step_that_was_kept(browser, tmp_path):
    run(*mpirun(2), WRAP, "-o", "job.dprof", "--max-size", "256K", "--report", "false",
        built(TOOLS / "mpi-busy-steps"), 400, 500, 10_000, 50, cwd=tmp_path)
    result = report(tmp_path / "job.dprof")
    with viewer(tmp_path / "job.dprof", cache=tmp_path) as address:
        browser.open(address)
        tips = {share: browser.hover(*across(browser, "history", share / 200))
                for share in range(1, 200, 2)}
        assert any("the history" in tip for tip in tips.values()) and "its events" in tips[199]
        share, tip = next((share, tip) for share, tip in tips.items() if "kept" in tip)
        number = int(tip.split()[1])
        assert number in result["history"]["kept_iterations"]
        browser.click_at(*across(browser, "history", share / 200))
        start = result["iterations"][number]["start_ns"]
        assert int(place_with(browser, view="timeline")["from"]) <= start
        browser.leave()


def test_a_search_answers_before_its_index_and_counts_afterwards(browser, served):
    browser.open(served + "#view=timeline")
    browser.script(HOLD_THE_INDEX)
    assert find(browser, "gelu") == "A match; still counting…"
    assert details(browser)["On"].startswith("Rank 0 ")
    browser.type(ENTER)
    assert details(browser)["On"].startswith("Rank 1 ")
    browser.script("finishIndex()")
    wait_until(lambda: browser.text(".search .answer") == "2 of 8", "the count")


def test_no_match_is_claimed_only_once_the_whole_run_is_read(browser, served):
    browser.open(served + "#view=timeline")
    browser.script(HOLD_THE_INDEX)
    assert find(browser, "absent") == "None nearby; still reading the run…"
    browser.script("finishIndex()")
    wait_until(lambda: browser.text(".search .answer") == "No match", "the answer")


def test_a_kernel_s_counters_are_in_its_details(browser, tmp_path):
    run(TOOLS / "write_counted_run", tmp_path / "run")
    browser.open(html(tmp_path / "run", tmp_path))
    first = table_rows(browser, "kernel_counters")[0]
    assert (first["Achieved occupancy"], first["Tensor cores"]) == ("50.0%", "70.0%")
    browser.click("[data-card=kernel_counters] tbody tr")
    browser.press_button("Next match")
    shown = details(browser)
    assert shown["Counters"].startswith(f"means of {first['Samples']} samples")
    assert (shown["Achieved occupancy"], shown["DRAM throughput"]) == ("50.0%", "25.0%")
    assert "L1 hits" not in shown
