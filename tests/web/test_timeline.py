"""Finding things in the timeline, and going from one to the next."""

import contextlib

import pytest
from browser import viewer
from foreign_traces import SEND_RECV, collective, event, kernel, launch, write_kineto
from harness import FIXTURES, report, wait_until
from viewer_page import COLLECTIVE_Y, ENTER, ESCAPE, FIRST_STEP, GEMM_Y, MS, PAGE_DOWN
from viewer_page import details, find, html, place_with, point

PIPELINE = FIXTURES / "gpu/pytorch-pipeline"


@pytest.fixture(params=["saved", "served"])
def open_timeline(request, browser, tmp_path):
    """Opens an input of the test's own, once as a file and once from a server."""
    with contextlib.ExitStack() as servers:
        def open_it(source, *options, fields=""):
            page = (html(source, tmp_path, *options) if request.param == "saved" else
                    servers.enter_context(viewer(source, *options, cache=tmp_path)))
            browser.open(f"{page}#view=timeline{fields}")
        yield open_it
        browser.leave()


def one_rank(folder, events):
    return write_kineto(folder / "rank0.json", events, 0, world_size=1)


def test_matches_are_numbered_and_in_one_order_both_ways(browser, address):
    """The two ranks' copies start at the same moments."""
    def step(label):
        browser.press_button(label)
        shown = details(browser)
        return browser.text(".search .answer"), shown["On"], shown["Start"]

    browser.open(address + FIRST_STEP)
    assert find(browser, "device-to-host") == "1 of 8"
    onwards = [step("Next match") for _ in range(8)]
    assert [answer for answer, _, _ in onwards] == [f"{n} of 8" for n in [2, 3, 4, 5, 6, 7, 8, 1]]
    assert len({match[1:] for match in onwards}) == 8
    assert [step("Previous match") for _ in range(7)] == onwards[-2::-1]
    assert find(browser, "no such name") == "No match"


def test_a_kernel_is_found_by_its_full_name(browser, open_timeline, tmp_path):
    names = ["void at::apply<Gelu>(int)", "void at::apply<Relu>(int)"]
    open_timeline(one_rank(tmp_path, [kernel(names[i % 2], 100 * i, 50) for i in range(5)]))
    assert find(browser, "apply") == "1 of 5"
    assert find(browser, names[1]) == "1 of 2" and details(browser)["Kernel"] == names[1]


def test_a_match_is_unfolded_and_in_sight_even_in_a_closed_panel(browser, open_timeline, tmp_path):
    open_timeline(one_rank(tmp_path, [kernel("gemm", 0, 1000)] + [
        event("cpu_op", f"level {depth}.", depth, 1000 - 2 * depth) for depth in range(60)]))
    browser.press_button("Close: CPU threads")
    assert find(browser, "level 50.") == "1 of 1"
    height = int(browser.frame("[data-panel=cpu] canvas")["height"])
    seen = [browser.hover(*point(browser, "cpu", 0.5, y)).split("\n")[0]
            for y in range(height // 2 - 18, height // 2 + 19, 18)]
    assert "level 50." in seen


def test_an_iteration_is_reached_by_its_number(browser, address, late_job):
    browser.open(address + FIRST_STEP)
    browser.type("g")
    browser.type("2" + ENTER)
    place = place_with(browser, mark=str(report(late_job)["iterations"][2]["start_ns"]))
    assert int(place["from"]) < int(place["mark"]) < int(place["until"]) < int(place["to"])
    assert find(browser, "iteration 4") == "No iteration 4"


@pytest.mark.parametrize("in_the_box", [True, False])
def test_escape_ends_the_search_and_its_dimming(browser, saved, in_the_box):
    browser.open(saved + FIRST_STEP)
    gemm = "[data-panel=gpu] canvas", *point(browser, "gpu", 0.09, GEMM_Y)
    plain = browser.colour_at(*gemm)
    browser.type("/")
    browser.type("gelu")
    assert browser.colour_at(*gemm) != plain
    if not in_the_box:
        browser.click(".legend:not(.card *)")
    browser.type(ESCAPE)
    assert browser.colour_at(*gemm) == plain
    assert browser.one(".search input").get_property("value") == ""


def test_a_kernel_leads_to_its_distant_launch_and_back(browser, open_timeline, tmp_path):
    """In this view the launches are merged with one another, and outside it."""
    launches = [launch(3 * i, i + 1) for i in range(50)]
    kernels = [kernel(f"k{i}", 2_000_000 + 10_000 * i, 9000, correlation=i + 1) for i in range(50)]
    open_timeline(one_rank(tmp_path, launches + kernels), "--iteration", "none",
                  fields=f"&from={2000 * MS}&to={2500 * MS}")
    browser.click_at(*point(browser, "gpu", 0.51, GEMM_Y))
    assert details(browser)["title"] == "k25"
    browser.press_button("Go to launch")
    place = place_with(browser, slice="cudaLaunchKernel", at="75000")
    assert int(place["from"]) < 75_000 < int(place["to"]) < MS
    browser.press_button("Go to its GPU work")
    place_with(browser, slice="k25")
    browser.driver.back()
    wait_until(lambda: details(browser)["title"] == "cudaLaunchKernel", "the launch again")


def test_a_graphs_launch_lists_its_kernels(browser, open_timeline, tmp_path):
    open_timeline(one_rank(tmp_path, [launch(0, 7, "cudaGraphLaunch"), kernel("alone", 900, 5)] + [
        kernel(f"node{i}", 10 + 20_000 * i, 50, correlation=7) for i in range(3)]))
    find(browser, "cudaGraphLaunch")
    assert browser.text(".choices button > :first-child").split() == ["node0", "node1", "node2"]
    browser.click(".choices button:last-child")
    assert details(browser)["title"] == "node2"
    find(browser, "alone")
    assert "no record of its launch" in browser.text(".inspector")


@pytest.mark.parametrize("options", [[], ["--ranks", "1"]])
def test_a_receive_says_whom_it_is_from(browser, open_timeline, options):
    open_timeline(PIPELINE, *options)
    browser.press_button("Whole run")
    find(browser, "SendRecv")
    titles = set()
    for _ in range(8):
        if details(browser)["On"].startswith("Rank 1 "):
            titles.add(details(browser)["title"])
        browser.press_button("Next match")
    assert titles == {"Receive from rank 0", "Send to rank 2"}


def test_every_operation_of_a_fused_kernel_is_reached(browser, open_timeline, tmp_path):
    ends = [(1, "send", "Dst_Rank", 1), (3, "recv", "Src_Rank", 2)]
    for rank in range(3):
        calls = [event("cpu_op", "record_param_comms", start, 1,
                       **collective(name, [0, 1, 2], **{end: (rank + step) % 3}))
                 for start, name, end, step in ends]
        write_kineto(tmp_path / f"job/rank{rank}.json", [
            *calls, event("user_annotation", "nccl:coalesced", 5, 10), launch(6, 1),
            kernel(SEND_RECV, 20 + rank, 100, correlation=1)], rank, world_size=3, host_name="a")
    open_timeline(tmp_path / "job")
    find(browser, "SendRecv")
    assert details(browser)["title"] == "SendRecv, 2 operations"
    for caption, fact, peer in [("Send to", "To rank", "1"), ("Receive from", "From rank", "2")]:
        browser.driver.find_element("xpath", f"//span[text()='{caption} rank {peer}']").click()
        browser.settle()
        assert [(name, value) for name, value in details(browser).items()
                if name.endswith(" rank")] == [(fact, peer)]
        assert browser.text(".member > :first-child").split("\n") == [f"Rank {peer}", "Rank 0"]


def test_a_shared_link_restores_the_kernel_and_its_rank(browser, address):
    browser.open(address + FIRST_STEP)
    assert find(browser, "gemm") == "1 of 8"
    browser.press_button("Next match")
    selected = details(browser)
    place_with(browser, slice="gemm", rank="1")
    browser.open(browser.driver.current_url)
    assert details(browser) == selected and selected["On"] == "Rank 1 · GPU 0 stream 7"
    assert browser.place()["rank"] == "1"


@pytest.mark.parametrize("share, index", [(0.6, 2), (0.9, 3)])
def test_a_double_click_zooms_to_the_iteration_that_was_under_it(browser, saved, late_job, share,
                                                                 index):
    """With the details open, the first point is over another iteration, the second over them."""
    browser.open(saved + "#view=timeline&from=0&to=40000000")
    iteration = report(late_job)["iterations"][index]
    x, _ = point(browser, "gpu", share, 0)
    browser.double_click_at(x, browser.frame(".ruler canvas")["y"] + 44)
    place_with(browser, at=str(iteration["start_ns"]))
    place = wait_until(lambda: browser.place()["from"] != "0" and browser.place(), "the zoom")
    assert int(place["from"]) == pytest.approx(
        iteration["start_ns"] - iteration["duration_ns"] / 5, abs=2 * MS)


def test_the_critical_path_lights_only_the_side_that_it_is_on(browser, saved):
    """The path runs through rank 1's loading, and then its GPU, for which its thread waits."""
    def colours():
        return [browser.colour_at(f"[data-panel={panel}] canvas", *point(browser, panel, share, y))
                for panel, share, y in [("cpu", 0.3, 100), ("cpu", 0.7, 100)]]

    browser.open(saved + FIRST_STEP)
    assert "load_batch" in browser.hover(*point(browser, "cpu", 0.3, 100))
    assert "cudaDeviceSynchronize" in browser.hover(*point(browser, "cpu", 0.7, 100))
    loading, blocked = colours()
    browser.type("c")
    assert colours()[0] == loading and colours()[1] != blocked

    on_path = point(browser, "gpu", 0.3, 0)[0], browser.frame(".ruler canvas")["y"] + 64
    swatch = browser.one("footer .swatch.host").value_of_css_property("background-color")
    assert swatch == "rgba({}, {}, {}, 1)".format(*browser.colour_at(".ruler canvas", *on_path))


def test_page_down_scrolls_a_panel(browser, tmp_path):
    browser.open(html(one_rank(tmp_path, [kernel("gemm", 0, 9, stream) for stream in range(60)]),
                      tmp_path) + "#view=timeline")
    browser.type(PAGE_DOWN)
    assert browser.one("[data-panel=gpu] .surface").get_property("scrollTop") > 100


def test_a_collective_says_how_many_of_its_ranks_a_filter_left(browser, tmp_path, late_job):
    browser.open(html(late_job, tmp_path, "--ranks", "0") + FIRST_STEP)
    browser.click_at(*point(browser, "gpu", 0.4, COLLECTIVE_Y))
    assert details(browser)["Ranks"] == "2" and "1 of 2 ranks" in browser.text(".members")
