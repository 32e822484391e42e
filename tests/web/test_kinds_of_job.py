"""The page on a hang, on a thousand ranks, and on several hosts with counters."""

import pytest
from browser import viewer
from harness import FIXTURES, TOOLS, dprof, findings, report, run
from perfetto_trace import Trace
from viewer_page import MS, details, find, html, place_with, point, table_rows


def test_a_hang_leads_to_the_range_that_the_stuck_rank_never_left(browser, tmp_path):
    hang, = findings(report(FIXTURES / "gpu/stuck"), "hang")
    browser.open(html(FIXTURES / "gpu/stuck", tmp_path))
    assert hang["message"].replace("`", "") in browser.text("[data-card=verdict]")
    assert browser.text(".rank.blamed") == str(hang["ranks"][0])
    browser.click(".finding.stopping button")
    assert browser.place()["rank"] == str(hang["ranks"][0])
    browser.press_button("Whole run")
    find(browser, "load_batch")
    browser.press_button("Previous match")
    assert details(browser)["On"].endswith("unfinished")
    assert details(browser)["On"].startswith(f"Rank {hang['ranks'][0]} ")


def test_a_thousand_ranks_are_laid_out_and_searched(browser, tmp_path):
    run(TOOLS / "simulate", tmp_path / "run", "--ranks", 1024, "--steps", 4, "--layers", 1,
        "--kernels", 1, "--late-rank", 777)
    with viewer(tmp_path / "run", cache=tmp_path) as address:
        browser.open(address)
        assert len(browser.all(".rank")) == 1024
        assert browser.one(".rank.blamed").get_attribute("aria-label") == "Rank 777"
        browser.press_button("Timeline")
        browser.press_button("Whole run")
        assert find(browser, "ncclDevKernel_AllReduce") == "1 of 4,096"
        browser.press_button("Previous match")
        assert browser.text(".search .answer") == "4,096 of 4,096"
        assert details(browser)["On"].startswith("Rank 777 ")
        assert len(browser.all(".member")) == 1024
        place_with(browser, rank="777")
        browser.leave()


@pytest.fixture(scope="module")
def counted_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("counted") / "run"
    run(TOOLS / "write_counted_run", directory)
    return directory


def test_each_host_shows_its_own_network_counters(browser, tmp_path, counted_run):
    page = html(counted_run, tmp_path)
    browser.open(page)
    assert [(row["Host"], row["Peak"]) for row in table_rows(browser, "links")] == [
        ("node1", "2.00 GB/s"), ("node0", "1.00 GB/s")]
    assert browser.text(".grid-line > span").split() == ["node0", "node1"]
    browser.open(page + f"#view=timeline&from=0&to={200 * MS}")
    for y, rate, host in [(30, "1.00 GB/s", "node0"), (80, "2.00 GB/s", "node1")]:
        tip = browser.hover(*point(browser, "network", 0.5, y)).split("\n")
        assert (tip[0], tip[-1]) == (rate, f"Host {host} · mlx5_0:1 · Sent")


def test_activity_is_drawn_where_measured_and_throttling_is_named(browser, tmp_path, counted_run):
    browser.open(html(counted_run, tmp_path) + f"#view=timeline&from=0&to={250 * MS}")
    browser.press_button("+ GPU metrics")
    activity, throttling = [
        [browser.hover(*point(browser, "metrics", ms / 250, y)).split("\n")[0] for ms in times]
        for y, times in [(30, [25, 75, 225]), (64, [75, 125])]]
    assert activity == ["60 %", "0 %", ""]
    assert throttling == ["not throttled", "power cap"]


def test_perfetto_gets_gpu_activity_where_it_was_measured(tmp_path, counted_run):
    dprof("timeline", counted_run, "-o", tmp_path / "job.pftrace")
    trace = Trace((tmp_path / "job.pftrace").read_bytes())
    steps = trace.counters["Host node0", "gpu0 · SMs active"]
    assert [(round(time / MS), value) for time, value in steps[:2]] == [(0, 60), (50, 0)]
