"""Places on the viewer's page, for the tests that drive it."""

from browser import GUTTER
from harness import dprof, wait_until

MS = 1_000_000
ENTER, ESCAPE, PAGE_DOWN = "\ue007", "\ue00c", "\ue00f"
FIRST_STEP = "#view=timeline&from=0&to=10000000"
# From the top of a panel to the middle of its first tracks, for the job of late_rank_trace.
GEMM_Y, COLLECTIVE_Y = 28, 66


def html(source, folder, *options):
    dprof("report", source, "--format", "html", "-o", folder / "report.html", *options)
    return (folder / "report.html").as_uri()


def point(browser, panel, share, y):
    """A share of the way across a panel's plot."""
    frame = browser.frame(f"[data-panel={panel}] canvas")
    return frame["x"] + GUTTER + share * (frame["width"] - GUTTER), frame["y"] + y


def in_sight(browser, selector):
    """Scrolls to what matches, and gives its frame."""
    browser.script("arguments[0].scrollIntoView()", browser.one(selector))
    return browser.frame(selector)


def table_rows(browser, card):
    """Each line of a card's table, by the titles of its columns."""
    titles, *lines = browser.script(
        "return [...document.querySelectorAll(arguments[0])]"
        ".map((line) => [...line.cells].map((cell) => cell.textContent))", f"[data-card={card}] tr")
    return [dict(zip(titles, line)) for line in lines]


def details(browser):
    """The facts about the selected slice, and its heading under "title"."""
    names, values = (browser.script(
        "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)",
        f".inspector {tag}") for tag in ("dt", "dd"))
    return {"title": browser.text(".inspector h2"), **dict(zip(names, values))}


def find(browser, text):
    """Searches, and gives the answer beside the box."""
    browser.type(ESCAPE)
    browser.type("/")
    browser.type(text + ENTER)
    return browser.text(".search .answer")


def place_with(browser, **fields):
    """The address follows the view with a delay."""
    def read():
        place = browser.place()
        return all(place.get(name) == value for name, value in fields.items()) and place
    return wait_until(read, f"the address to have {fields}")
