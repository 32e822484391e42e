import json

import pytest
from browser import viewer
from foreign_traces import kernel, write_kineto
from harness import FIXTURES, OUTSIDE_TRACES, TOOLS, WRAP
from harness import dprof, outside_trace, report, run, wait_until
from late_rank_trace import ALL_REDUCE, HOSTILE, write_job
from perfetto_trace import Trace
from viewer_page import COLLECTIVE_Y, ENTER, FIRST_STEP, GEMM_Y, MS, find, html, point
from wrapped import job, python


def span_below(browser, limit):
    """The length of the view, once the address, which follows with a delay, shows it that short."""
    def read():
        place = browser.place()
        length = int(place["to"]) - int(place["from"])
        return length < limit and length
    return wait_until(read, "the view to be zoomed in")


def panels(browser):
    return browser.script("""
        return [...document.querySelectorAll('.panel:not([hidden])')]
            .sort((a, b) => a.offsetTop - b.offsetTop).map((panel) => panel.dataset.panel)""")


def test_a_finding_leads_to_its_rank_and_time_and_back(browser, address, late_job):
    finding = report(late_job)["findings"][0]
    browser.open(address)
    assert finding["message"].replace("`", "") in browser.text(".finding")
    browser.click(".finding button")
    place = browser.place()
    assert (place["view"], place["rank"]) == ("timeline", "1")
    assert int(place["from"]) <= int(place["mark"]) == finding["example_start_ns"]
    assert int(place["to"]) >= int(place["until"]) == finding["example_end_ns"]
    browser.driver.back()
    wait_until(lambda: browser.text(".finding"), "the overview")


def test_hovering_gives_details_and_a_collective_shows_all_its_ranks(browser, address):
    browser.open(address + FIRST_STEP)
    assert browser.hover(*point(browser, "gpu", 0.05, GEMM_Y)).split("\n")[:3] == [
        "gemm", "Duration", "1.00 ms"]
    assert "Grid\n64×2×1\nBlock\n256×1×1\nRegisters\n72" in browser.text(".tooltip")
    assert "977 KiB\nBandwidth\n1.00 GB/s" in browser.hover(*point(browser, "gpu", 0.85, GEMM_Y))
    assert "Doing\nWaiting" in browser.hover(*point(browser, "ranks", 0.4, 12))
    browser.click_at(*point(browser, "gpu", 0.4, COLLECTIVE_Y))
    browser.one(".member")
    assert browser.text(".member").split("\n") == ["Rank 1", "0 ns", "Rank 0", "4.00 ms"]
    assert "Waiting\n4.00 ms\nTransfer\n2.00 ms" in browser.text(".inspector")


def test_search_goes_from_match_to_match(browser, address):
    browser.open(address + FIRST_STEP)
    browser.type("/")
    for keys, start in [("GeLu" + ENTER, "920000"), (ENTER, "4920000"), (ENTER, "10920000")]:
        browser.type(keys)
        wait_until(lambda: browser.place().get("mark") == start, f"the match at {start}")


def test_mouse_and_keys_move_the_view_and_its_address_restores_it(browser, served):
    browser.open(served + FIRST_STEP)
    browser.mouse("Wheel", *point(browser, "gpu", 0.5, 40), deltaX=0, deltaY=-300)
    zoomed = span_below(browser, 6 * MS)
    browser.drag(point(browser, "gpu", 0.6, 40), point(browser, "gpu", 0.4, 40))
    browser.drag(point(browser, "gpu", 0.25, 40), point(browser, "gpu", 0.5, 40), shift=True)
    browser.type("cw")
    span_below(browser, 0.7 * zoomed)
    place = browser.place()
    assert (int(place["from"]) + int(place["to"])) / 2 == pytest.approx(5 * MS + zoomed / 5, 0.01)
    assert int(place["until"]) - int(place["mark"]) == pytest.approx(zoomed / 4, 0.02)

    picture = "return [...document.querySelectorAll('.stage canvas')].map((c) => c.toDataURL())[0]"
    before = browser.script(picture)
    browser.open(browser.driver.current_url)
    assert browser.text("[aria-pressed=true]") == "Critical path"
    assert browser.script(picture) == before


def test_panels_are_rearranged_and_remembered(browser, served):
    browser.open(served + FIRST_STEP)
    assert panels(browser) == ["ranks", "gpu", "cpu", "links", "network"]
    assert "no NIC counters" in browser.text("[data-panel=network] .why")
    browser.drag(point(browser, "cpu", 0.1, -12), point(browser, "ranks", 0.1, -12))
    browser.press_button("Close: GPU streams and copies")
    height = browser.frame("[data-panel=cpu]")["height"]
    grip = browser.frame("[data-panel=cpu] .grip")
    browser.drag((400, grip["y"] + 2), (400, grip["y"] - 98))
    browser.open(served + FIRST_STEP)
    assert panels(browser) == ["cpu", "ranks", "links", "network"]
    assert browser.frame("[data-panel=cpu]")["height"] == pytest.approx(height - 100, abs=3)
    browser.press_button("+ GPU streams and copies")
    assert panels(browser)[:3] == ["cpu", "ranks", "gpu"]


def test_tables_sort_and_a_heat_cell_leads_to_its_rank_and_iteration(browser, saved, late_job):
    browser.open(saved)
    assert browser.text("[data-card=kernels] td:first-child").split()[0] == ALL_REDUCE
    browser.press_button("Kernel")
    assert browser.text("[data-card=kernels] td:first-child").split()[:2] == ["gelu", "gemm"]
    browser.script("document.querySelector('[data-card=heat]').scrollIntoView()")
    frame = browser.frame("[data-card=heat] canvas")
    cell = frame["right"] - 20, frame["y"] + 10
    assert "Waiting\n4.00 ms" in browser.hover(*cell)
    browser.click_at(*cell)
    last = report(late_job)["iterations"][-1]
    assert (browser.place()["rank"], int(browser.place()["mark"])) == ("0", last["start_ns"])


def test_the_visible_range_is_saved_for_perfetto(browser, address):
    browser.open(address + FIRST_STEP)
    browser.press_button("Save for Perfetto")
    file = browser.downloads / ("job.json" if address.startswith("file") else "job.pftrace")
    wait_until(lambda: file.exists() and file.stat().st_size, "the download")
    if file.suffix == ".json":
        events = json.loads(file.read_text())["traceEvents"]
        starts = [event["ts"] * 1000 for event in events if event["name"] == ALL_REDUCE]
    else:
        starts = [one.start for one in Trace(file.read_bytes()).where(name=ALL_REDUCE)]
    assert starts == [2 * MS, 6 * MS]


def test_hostile_names_stay_text(browser, tmp_path):
    name = "<img src=x onerror=window.hacked=1>"
    browser.open(html(write_job(tmp_path / name, HOSTILE), tmp_path))
    assert browser.driver.title == f"{name} · dprof"
    for card in ["verdict", "findings", "layout", "operations", "clocks"]:
        assert HOSTILE in browser.text(f"[data-card={card}]")
    browser.open(browser.driver.current_url.split("#")[0] + FIRST_STEP + "&find=" + name)
    browser.click_at(*point(browser, "gpu", 0.05, GEMM_Y))
    assert "gemm" + HOSTILE in browser.text(".inspector")
    assert HOSTILE in browser.hover(*point(browser, "ranks", 0.4, 12))
    assert browser.script("return [window.hacked, document.images.length]") == [None, 0]


@pytest.fixture(scope="module")
def file_too_small(tmp_path_factory):
    """The HTML file of a run of 60 steps, which has room for the events of only some."""
    folder = tmp_path_factory.mktemp("long")
    run(TOOLS / "simulate", folder / "run", "--ranks", 2, "--steps", 60, "--kernels", 100,
        "--kernel-us", 50, "--late-rank", 1, "--late-ms", 400, "--fault-steps", 41)
    html(folder / "run", folder)
    return folder / "report.html"


def test_a_file_too_small_for_its_run_keeps_the_iteration_of_the_finding(browser, file_too_small):
    browser.open(file_too_small.as_uri())
    assert file_too_small.stat().st_size < 2_000_000
    tiles = browser.script("return JSON.parse(embedded.textContent).tiles")
    kept = sum(tile["end"] - tile["start"] for tile in tiles if tile["group"] == 1)
    assert kept < 0.9 * tiles[0]["end"]
    browser.click(".finding button")
    assert "AllReduce" in browser.hover(*point(browser, "gpu", 0.5, 48))


def test_a_file_too_small_for_its_run_saves_each_iteration_once(browser, file_too_small):
    browser.open(file_too_small.as_uri() + "#view=timeline")
    browser.press_button("Whole run")
    earlier = set(browser.downloads.glob("*.json"))
    browser.press_button("Save for Perfetto")
    file, = wait_until(lambda: [one for one in set(browser.downloads.glob("*.json")) - earlier
                                if one.stat().st_size], "the download")
    assert [event["args"]["iteration"] for event in json.loads(file.read_text())["traceEvents"]
            if event["pid"] == 1 and event.get("cat") == "iteration"] == list(range(60))


def test_the_page_follows_a_running_job(browser, tmp_path):
    command = [WRAP, "-o", "run.dprof", "--report", "false", *python("steps_until('stop')")]
    with job(tmp_path, *command) as running:
        wait_until(lambda: '"iterations":[\n' in dprof(
            "report", tmp_path / "run.dprof", "--format", "json", status=None).stdout, "a step")
        with viewer(tmp_path / "run.dprof", cache=tmp_path) as live:
            browser.open(live + "#view=timeline")
            first = browser.text(".run-facts")
            wait_until(lambda: browser.text(".status") == "Live", "the page to be live")
            wait_until(lambda: browser.text(".run-facts") != first, "the run to grow")
            (tmp_path / "stop").touch()
            assert running.wait(60) == 0
            steps = len(report(tmp_path / "run.dprof")["iterations"])
            wait_until(lambda: f"{steps:,} iterations" in browser.text(".run-facts"), "the end")
            wait_until(lambda: not browser.text(".status"), "the page to stop being live")
            browser.settle()
            assert "step" in browser.hover(*point(browser, "cpu", 0.5, 28))
            assert int(find(browser, "step").split(" of ")[1].replace(",", "")) >= steps
            browser.leave()


def recorded_sets():
    ours = sorted(path for path in FIXTURES.rglob("*") if (path / "manifest.json").exists())
    outside = sorted(path.stem for path in (OUTSIDE_TRACES / "expected").glob("*.json"))
    return [pytest.param(path, id=path.name) for path in ours] + outside


@pytest.mark.parametrize("recording", recorded_sets())
def test_a_recorded_set_opens_in_a_small_file(browser, tmp_path, recording):
    source = outside_trace(recording) if isinstance(recording, str) else recording
    browser.open(html(source, tmp_path))
    assert (tmp_path / "report.html").stat().st_size < 2_000_000
    assert "stored" in browser.text("[data-card=quality]")
    browser.press_button("Timeline")
    browser.type("]cww")
    assert "Rank" in browser.hover(*point(browser, "ranks", 0.5, 6))


def test_a_job_that_was_not_seen_whole_is_inconclusive(browser, tmp_path):
    browser.open(html(write_kineto(tmp_path / "rank0.json", [kernel("gemm", 1, 100)], 0), tmp_path))
    shown = browser.text("[data-card=verdict]")
    assert "Inconclusive" in shown and "stands out" not in shown
    assert "Rank 1 has no trace" in browser.text(".blind-spot")


@pytest.mark.parametrize("options, key, base", [
    ([], "step_gain_pct", "a step"), (["--iteration", "none"], "gain_pct", "the run")])
def test_a_gain_is_a_share_of_a_step_or_else_of_the_run(browser, tmp_path, late_job, options, key,
                                                        base):
    options = [*options, "--what-if", "gpu=2x"]
    result = report(late_job, *options)
    browser.open(html(late_job, tmp_path, *options))
    for priced, place in [(result["findings"][0], ".finding"), (result["what_ifs"][0], ".answer")]:
        assert f"{priced[key]:.1f}%\nof {base}" in browser.text(f"{place} .gain")
    unexplained, quality = result["quality"]["unexplained_pct"], browser.text("[data-card=quality]")
    assert ("Unexplained" not in quality if unexplained is None
            else f"{unexplained:.1f}% of the " in quality)
    assert ("steady steps" in quality) == (result["steady"] is not None)
