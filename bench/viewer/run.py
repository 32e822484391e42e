#!/usr/bin/env python3
"""How quickly the viewer opens, zooms and searches 1,024 simulated ranks with 100 million events.

Times in the browser run from the command's start, or the wheel's turn, until everything in sight
has been fetched and drawn.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

SUPPORT = Path(__file__).resolve().parents[2] / "tests" / "support"
SCREEN_PIXELS = 1400
# The page waits this long for the index before it asks for a scan.
PAGE_PATIENCE_MS = 400

# Turns the wheel over the ranks, and answers with the milliseconds until the page is at rest.
TIMED_ZOOM = """
const [turn, done] = arguments;
const page = document.querySelector(".timeline");
const canvas = document.querySelector("[data-panel=ranks] canvas");
const start = performance.now();
const watcher = new MutationObserver(() => {
  if (page.getAttribute("aria-busy") === "false") {
    watcher.disconnect();
    setTimeout(() => done(performance.now() - start));
  }
});
watcher.observe(page, { attributeFilter: ["aria-busy"] });
canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: turn, clientX: 760, cancelable: true }));
"""
THREEFOLD_TURN = 500
ZOOM_STEPS = 9
THIS_BUILD, BASELINE = "this build", "baseline"


def show(name: str, values: list[float], unit: str, target: float | None = None) -> None:
    """A target holds for the worst value."""
    verdict = ""
    if target is not None:
        verdict = f"; target {target:g} {unit}: {'met' if max(values) <= target else 'NOT MET'}"
    spread = f" ({min(values):.4g} to {max(values):.4g}, n={len(values)})" * (len(values) > 1)
    print(f"{name}: {statistics.median(values):.4g} {unit}{spread}{verdict}", flush=True)


def fetch(address: str, route: str, query: str) -> tuple[bytes, float]:
    """The server's answer, and the milliseconds that it took."""
    root, token = address.split("?")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    before = time.perf_counter()
    with opener.open(f"{root}api/{route}?{token}&{query}") as answer:
        return answer.read(), 1000 * (time.perf_counter() - before)


def searches_ms(address: str, length_ns: int) -> list[float]:
    """For nearly every name, for one and for none, from the run's ends and from its middle."""
    return [fetch(address, "match", f"text={text}&from={start}&group=0&tie=0&direction={way}")[1]
            for text in ["", "e", "AllReduce", "absent"]
            for start in [0, length_ns // 2, length_ns] for way in ["on", "back"]]


def all_strips_ms(address: str, length_ns: int) -> list[float]:
    """The server's answer for every rank at once, from the whole run down to microseconds."""
    times = []
    for step in range(ZOOM_STEPS + 3):
        span = length_ns // 3**step
        start = (length_ns - span) // 2
        query = f"rows=0-&from={start}&to={start + span}&resolution={2 * span // SCREEN_PIXELS}"
        times.append(fetch(address, "activity", query)[1])
    return times


def zooms_ms(chromium: Any) -> list[float]:
    chromium.press_button("Timeline")
    chromium.press_button("Whole run")
    turns = [-THREEFOLD_TURN] * ZOOM_STEPS + [THREEFOLD_TURN] * ZOOM_STEPS
    return [chromium.driver.execute_async_script(TIMED_ZOOM, turn) for turn in turns]


def measure_server(browser: Any, scratch: Path, length_ns: int) -> None:
    run, cache = scratch / "run", scratch / THIS_BUILD
    before = time.perf_counter()
    with browser.viewer(run, cache=cache) as address:
        show("first visit, with the analysis", [time.perf_counter() - before], "s")
        before = time.perf_counter()
        show("server, a search while the index is made",
             [fetch(address, "scan", f"text={text}&from={length_ns // 2}&group=0&tie=0")[1]
              for text in ["e", "AllReduce", "absent"]], "ms", 2000 - PAGE_PATIENCE_MS)
        first, _ = fetch(address, "match", "text=&from=0&group=0&tie=0")
        show(f"after that, until {json.loads(first)['total']:,} slices are indexed",
             [time.perf_counter() - before], "s")
        show("server, a search", searches_ms(address, length_ns), "ms", 2000)
        show("server, a flame graph", [fetch(address, "flame", "ranks=all&steps=steady")[1]], "ms")
        show("server, strips of all ranks", all_strips_ms(address, length_ns), "ms", 200)
    kept = sum(file.stat().st_size for file in cache.rglob("*") if file.is_file())
    show("kept in the cache", [kept / 1e6], "MB")


def measure_page(browser: Any, scratch: Path, programs: dict[str, Path], rounds: int) -> None:
    """The programs take turns, after a round that fills their caches."""
    chromium = browser.Browser(scratch, size=(SCREEN_PIXELS, 900))
    openings: dict[str, list[float]] = {name: [] for name in programs}
    zooms: dict[str, list[float]] = {name: [] for name in programs}
    try:
        for number, name in itertools.product(range(1 + rounds), programs):
            before = time.perf_counter()
            with browser.viewer(scratch / "run", cache=scratch / name,
                                program=programs[name]) as address:
                chromium.open(address)
                chromium.one("[data-card=heat] canvas[width]")
                if number > 0:
                    openings[name].append(time.perf_counter() - before)
                    zooms[name] += zooms_ms(chromium)
                chromium.leave()
    finally:
        chromium.quit()
    for name in programs:
        show(f"{name}, overview of the analysed run", openings[name], "s", 2)
        show(f"{name}, threefold zoom in the browser", zooms[name], "ms", 200)
    for what, times in [("overview", openings), ("zoom", zooms)] if BASELINE in programs else []:
        ratio = statistics.median(times[THIS_BUILD]) / statistics.median(times[BASELINE])
        show(f"{what} against the baseline's", [ratio], "times", 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--baseline", type=Path, help="another release's dprof, to compare with")
    arguments = parser.parse_args()
    os.environ["DPROF_BUILD"] = str(arguments.build)
    sys.path.insert(0, str(SUPPORT))
    import browser

    if reason := browser.why_unavailable():
        sys.exit(f"cannot measure the viewer: {reason}")
    ranks, steps, rounds = (64, 20, 1) if arguments.quick else (1024, 95, 7)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        made = json.loads(subprocess.check_output([
            str(arguments.build / "tools" / "simulate"), str(scratch / "run"),
            "--ranks", str(ranks), "--steps", str(steps), "--layers", "8", "--kernels", "30",
            "--late-rank", "41"]))
        print(f"simulated: {ranks:,} ranks, {made['events']:,} events, {made['bytes']:,} bytes")
        measure_server(browser, scratch, made["length_ns"])
        programs = {THIS_BUILD: arguments.build / "bin" / "dprof"}
        if arguments.baseline:
            programs[BASELINE] = arguments.baseline
        measure_page(browser, scratch, programs, rounds)


if __name__ == "__main__":
    main()
