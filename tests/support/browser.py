"""Drives the viewer in headless Chromium or Firefox, for the tests and the benchmark."""

import contextlib
import json
import os
import shutil
import subprocess
from urllib.parse import parse_qsl, urlsplit

from harness import DPROF, SOURCE, environment, wait_until

# Chromium contacts its makers unless it is told not to. The last flag makes any name but
# localhost fail to resolve, so that not even a fault in the page can reach the network.
FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]

# The same for Firefox, whose driver turns off its updates and telemetry.
FIREFOX_PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0}

# The plot of every timeline canvas starts this far from its left edge, in a wide window.
GUTTER = 200


def geckodriver():
    """Debian has none, so scripts/test installs conda-forge's."""
    return shutil.which("geckodriver") or shutil.which(SOURCE / "build-geckodriver/bin/geckodriver")


def firefox():
    return shutil.which("firefox-esr") or shutil.which("firefox")


def why_unavailable(name="chromium"):
    """What is missing for a browser to be driven, or None."""
    try:
        import selenium  # noqa: F401
    except ImportError:
        return "python3-selenium is not installed"
    programs = ({"firefox": firefox(), "geckodriver": geckodriver()} if name == "firefox" else
                {program: shutil.which(program) for program in ("chromium", "chromedriver")})
    missing = [program for program, path in programs.items() if not path]
    return f"{missing[0]} is not on the PATH" if missing else None


@contextlib.contextmanager
def viewer(*arguments, cache, program=DPROF, **variables):
    """Runs `dprof view`, and gives the address that it prints."""
    process = subprocess.Popen(
        [str(word) for word in (program, "view", *arguments)], stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE, text=True, env=environment(XDG_CACHE_HOME=cache, **variables))
    try:
        address = process.stdout.readline().strip()
        assert address, "dprof view ended without an address"
        yield address
    finally:
        process.terminate()
        process.communicate()


class Browser:
    """Chromium."""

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
        self.resize(*size, density)

    def resize(self, width, height, density=1):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": density, "mobile": False})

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
        """Waits until the timeline or the flame graph has drawn all that it asked for."""
        wait_until(lambda: not self.all("main[aria-busy=true]:not([hidden])"), "the page's data")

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

    def double_click_at(self, x, y):
        """With time between the clicks for the page to answer the first."""
        self.click_at(x, y)
        for kind in ("Pressed", "Released"):
            self.mouse(kind, x, y, button="left", clickCount=2)
        self.settle()

    def colour_at(self, selector, x, y):
        """Red, green and blue of a canvas at a point of the window, with what lies under it."""
        return self.script("""
            const [canvas, x, y] = arguments, frame = canvas.getBoundingClientRect();
            const copy = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
            copy.fillStyle = getComputedStyle(canvas).getPropertyValue("--surface");
            copy.fillRect(0, 0, 1, 1);
            copy.drawImage(canvas, Math.round(frame.x - x), Math.round(frame.y - y));
            return [...copy.getImageData(0, 0, 1, 1).data.slice(0, 3)]""", self.one(selector), x, y)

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


class Firefox(Browser):
    """It has no logs to read, so `console_errors` and `requests` are Chromium's alone."""

    def __init__(self, downloads, size=(1400, 900)):
        from selenium import webdriver
        from selenium.webdriver.firefox.service import Service

        options = webdriver.FirefoxOptions()
        options.binary_location = firefox()
        options.add_argument("-headless")
        for name, value in FIREFOX_PREFERENCES.items():
            options.set_preference(name, value)
        options.ignore_local_proxy_environment_variables()
        self.downloads = downloads
        self.home = None
        self.driver = webdriver.Firefox(
            service=Service(geckodriver(), log_path=os.devnull), options=options)
        self.driver.set_window_size(*size)

    def mouse(self, kind, x, y, **_):
        from selenium.webdriver.common.actions.action_builder import ActionBuilder

        actions = ActionBuilder(self.driver, duration=0)
        pointer = actions.pointer_action.move_to_location(round(x), round(y))
        if kind == "Pressed":
            pointer.pointer_down()
        elif kind == "Released":
            pointer.pointer_up()
        actions.perform()
