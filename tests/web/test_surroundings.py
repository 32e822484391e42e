"""The page on paper, on a phone, through a tunnel that breaks, and in Firefox."""

import base64
import shutil

import pytest
from browser import Firefox, why_unavailable
from foreign_traces import kernel, write_kineto
from harness import run, wait_until
from late_rank_trace import HOSTILE, write_job
from viewer_page import COLLECTIVE_Y, FIRST_STEP, GEMM_Y, details, find, html, point


def printed_pages(browser):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext, of poppler-utils, is not on the PATH")
    pdf = browser.downloads / "printed.pdf"
    pdf.write_bytes(base64.b64decode(browser.driver.execute_cdp_cmd("Page.printToPDF", {})["data"]))
    return run("pdftotext", "-layout", pdf, "-").stdout.split("\f")[:-1]


def test_the_file_prints_whole(browser, tmp_path):
    kernels = [kernel(f"kernel_{i}_end", 100 * i, 90 - i) for i in range(60)]
    browser.open(html(write_kineto(tmp_path / "rank0.json", kernels, 0), tmp_path))
    pages = printed_pages(browser)
    assert len(pages) > 1 and "Not seen" in pages[0] and "no launch record" in pages[-1]
    assert all(f"kernel_{i}_end" in "".join(pages) for i in range(60))
    assert "kernel_59_end" not in browser.text("[data-card=kernels]")


@pytest.mark.parametrize("width", [390, 170, 90])
def test_the_file_reads_at_any_width(browser, saved, width):
    sticking_out = """
        return [...document.querySelectorAll(arguments[0])].filter((node) =>
            node.checkVisibility() && node.getBoundingClientRect().right > innerWidth + 1)
            .map((node) => node.textContent)"""
    browser.resize(width, 800)
    browser.open(saved)
    assert browser.frame(".finding .message")["width"] > width - 60
    assert browser.script(sticking_out, "h1, .run-facts, .card, .message, .advice") == []
    assert all(chart.get_property("width") >= 320 for chart in browser.all(".chart canvas"))
    browser.open(saved + FIRST_STEP)
    assert find(browser, "gelu") == "1 of 8" and details(browser)["title"] == "gelu"
    if width == 390:
        assert browser.script(sticking_out, ".timeline button, .stage canvas, .inspector") == []


def test_the_theme_follows_the_system_until_the_reader_chooses(browser, saved):
    def theme_with_system(scheme):
        browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})
        # The page hears of the change before the next frame.
        browser.driver.execute_async_script("requestAnimationFrame(arguments[0])")
        return browser.script("return document.documentElement.dataset.theme")

    browser.open(saved)
    try:
        assert theme_with_system("dark") == "dark"
        browser.press_button("Light or dark")
        assert [theme_with_system(scheme) for scheme in ("light", "dark")] == ["light", "light"]
    finally:
        theme_with_system("")


def test_it_recovers_from_being_offline(chromium, served):
    def set_offline(offline):
        chromium.driver.execute_cdp_cmd("Network.emulateNetworkConditions", {
            "offline": offline, "latency": 0, "downloadThroughput": -1, "uploadThroughput": -1})

    chromium.open(served + FIRST_STEP)
    set_offline(True)
    try:
        chromium.click_at(*point(chromium, "gpu", 0.4, COLLECTIVE_Y))
        chromium.type("]")
        wait_until(lambda: "retrying" in chromium.text(".status"), "the notice")
        assert "Cannot load" in chromium.text(".notice") and not chromium.all(".member")
    finally:
        set_offline(False)
    wait_until(lambda: not chromium.text(".status, .notice"), "the page to recover")
    chromium.settle()
    assert len(chromium.all(".member")) == 2
    assert "AllReduce" in chromium.hover(*point(chromium, "gpu", 0.5, COLLECTIVE_Y))
    chromium.leave()
    assert all("ERR_INTERNET_DISCONNECTED" in error for error in chromium.console_errors())
    chromium.requests()


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if reason := why_unavailable("firefox"):
        pytest.skip(reason)
    started = Firefox(tmp_path_factory.mktemp("firefox"))
    yield started
    started.quit()


def test_firefox_goes_from_the_verdict_to_a_launch(firefox, address):
    firefox.open(address)
    assert "Rank 1" in firefox.text("[data-card=verdict]")
    firefox.one("[data-card=heat] canvas[width]")
    firefox.click(".finding button")
    assert firefox.place()["rank"] == "1"
    firefox.open(address + FIRST_STEP)
    firefox.click_at(*point(firefox, "gpu", 0.05, GEMM_Y))
    assert details(firefox)["title"] == "gemm"
    firefox.press_button("Go to launch")
    assert details(firefox)["title"] == "cudaLaunchKernel"
    assert find(firefox, "allreduce") == "1 of 8" and len(firefox.all(".member")) == 2
    firefox.leave()


def test_firefox_shows_hostile_names_as_text(firefox, tmp_path):
    firefox.open(html(write_job(tmp_path / "job", HOSTILE), tmp_path))
    assert HOSTILE in firefox.text("[data-card=verdict]")
    assert firefox.script("return [window.hacked, document.images.length]") == [None, 0]
