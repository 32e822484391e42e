"""Drives the viewer in headless Chromium, for the tests and the benchmark."""

import contextlib
import json
import os
import shutil
import subprocess
from urllib.parse import parse_qsl, urlsplit

from harness import DPROF, environment, wait_until

# Chromium contacts its makers unless it is told not to. The last flag makes any name but
# localhost fail to resolve, so that not even a fault in the page can reach the network.
FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]

# The plot of every timeline canvas starts this far from its left edge.
GUTTER = 200


def why_unavailable():
    """What is missing for a browser to be driven, or None."""
    try:
        import selenium  # noqa: F401
    except ImportError:
        return "python3-selenium is not installed"
    missing = [name for name in ("chromium", "chromedriver") if not shutil.which(name)]
    return f"{missing[0]} is not on the PATH" if missing else None


@contextlib.contextmanager
def viewer(*arguments, cache):
    """Runs `dprof view`, and gives the address that it prints."""
    process = subprocess.Popen(
        [str(word) for word in (DPROF, "view", *arguments)], stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE, text=True, env=environment(XDG_CACHE_HOME=cache))
    try:
        address = process.stdout.readline().strip()
        assert address, "dprof view ended without an address"
        yield address
    finally:
        process.terminate()
        process.communicate()


class Browser:
    def __init__(self, downloads, size=(1400, 900), density=1):
        from selenium import webdriver
        from selenium.webdriver.chrome.service import Service

        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        options.add_experimental_option("perfLoggingPrefs", {"enablePage": False})
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        options.ignore_local_proxy_environment_variables()
        self.downloads = downloads
        self.home = None
        self.driver = webdriver.Chrome(
            service=Service(shutil.which("chromedriver")), options=options)
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": size[0], "height": size[1], "deviceScaleFactor": density, "mobile": False})

    def quit(self):
        self.driver.quit()

    def open(self, address):
        self.driver.get("about:blank")
        self.driver.get(address)
        self.home = address.split("#")[0].split("?")[0]
        wait_until(lambda: self.all("#app > *"), "the page")
        self.settle()

    def leave(self):
        """Forgets what the page stored, and stops it from polling its server."""
        self.script("if (document.getElementById('app')) localStorage.clear()")
        self.driver.get("about:blank")

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def settle(self):
        """Waits until the timeline, if it is shown, has drawn all that it asked for."""
        wait_until(lambda: not self.all(".timeline[aria-busy=true]:not([hidden])"), "the timeline")

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def one(self, selector):
        return wait_until(lambda: self.all(selector), selector)[0]

    def text(self, selector):
        """The visible text of what matches, read in one step since a live page replaces it."""
        return self.script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter((node) => node.checkVisibility()).map((node) => node.innerText).join('\\n')",
            selector)

    def click(self, selector):
        self.one(selector).click()
        self.settle()

    def press_button(self, label):
        self.driver.find_element(
            "xpath", f"//button[text()='{label}' or @aria-label='{label}']").click()
        self.settle()

    def type(self, keys):
        self.driver.switch_to.active_element.send_keys(keys)
        self.settle()

    def place(self):
        """The fields of the address's fragment."""
        return dict(parse_qsl(urlsplit(self.driver.current_url).fragment))

    def frame(self, selector):
        return self.script("return arguments[0].getBoundingClientRect()", self.one(selector))

    def mouse(self, kind, x, y, **more):
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent",
                                    {"type": f"mouse{kind}", "x": x, "y": y, **more})

    def hover(self, x, y):
        """The text of the tooltip there."""
        self.mouse("Moved", x, y)
        return self.text(".tooltip")

    def drag(self, start, end, shift=False):
        held = {"button": "left", "modifiers": 8 if shift else 0}
        self.mouse("Pressed", *start, clickCount=1, **held)
        if start != end:
            self.mouse("Moved", *end, buttons=1, **held)
        self.mouse("Released", *end, clickCount=1, **held)
        self.settle()

    def click_at(self, x, y):
        self.drag((x, y), (x, y))

    def console_errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] in ("SEVERE", "WARNING")]

    def requests(self):
        """The addresses asked for since the last call, except those that hold their own data."""
        entries = self.driver.get_log("performance")
        messages = [json.loads(entry["message"])["message"] for entry in entries]
        addresses = [message["params"]["request"]["url"] for message in messages
                     if message["method"] == "Network.requestWillBeSent"]
        return [url for url in addresses if not url.startswith(("data:", "blob:", "chrome:"))]
