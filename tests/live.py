"""A real server and a real browser. The tests, the benchmarks and the screenshots all use these."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urljoin

import psutil

ROOT = Path(__file__).parents[1]
BROWSERS = ("chromium", "chromium-browser", "google-chrome")  # as users have it: the headless shell hides some faults
CHROMIUM = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
# Playwright turns these off by a flag of its own, which ours replaces.
UNWANTED = (
    "AimEnabled AvoidCorsURLLoaderRestartOnRedirect AvoidUnnecessaryBeforeUnloadCheckSync DestroyProfileOnBrowserClose "
    "HttpsUpgrades LensOverlay MediaRouter NetworkTimeServiceQuerying OptimizationHints PaintHolding "
    "PreconnectToSearch ThirdPartyStoragePartitioning"
)
# Each window would load two hidden pages for its address bar, and each reload would parse Plotly again.
COSTLY = "WebUIOmniboxPopup WebUIOmniboxAimPopup SpareRendererForSitePerProcess RenderDocument ScriptStreaming"
# The tests' browser spares the processor with these. The benchmarks' browser is the one that users have.
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--in-process-gpu",
    "--enable-features=CDPScreenshotNewSurface,NetworkServiceInProcess2",  # the first is Playwright's, as above
    f"--disable-features={','.join([*UNWANTED.split(), *COSTLY.split()])}",
    "--js-flags=--no-flush-bytecode --min-semi-space-size=64",  # more memory, for fewer collections
]
SETTLED = """() => {
  document.querySelector("[data-busy=true]")?.dispatchEvent(new Event("focusout"));
  return document.querySelector("[data-busy=false]") && !document.querySelector("#loading");
}"""
BLANK_PAGE = {"content_type": "text/html", "body": '<link rel="icon" href="data:,">'}


@contextmanager
def serving(*flags, command=(sys.executable, str(ROOT / "app.py")), env=None, cwd=None):
    """Yields the server's process, with its `url` and its `log` file."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, open(Path(folder) / "log", "w") as log:
        arguments = [*command, "--host", "127.0.0.1", "--port", str(port), *flags]
        environment = (
            os.environ | {"GRADIO_TEMP_DIR": folder, "PYTHONUNBUFFERED": "1", "PYTHONPATH": str(ROOT)} | (env or {})
        )
        process = subprocess.Popen(arguments, stdout=log, stderr=log, env=environment, cwd=cwd or folder)
        process.url = f"http://127.0.0.1:{port}/"
        process.log = Path(log.name)
        try:
            for _ in range(1200):
                assert process.poll() is None, process.log.read_text()
                with suppress(OSError), urllib.request.urlopen(process.url):
                    break
                time.sleep(0.25)
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):  # `gradio app.py` serves from a child
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()
            process.wait()


@contextmanager
def hosting(host, **options):
    """Serves the page from this process, which spares the imports of a new one. Yields the app, with its `url`."""
    from encoder.ui.web.server import Demo

    demo = Demo(host)
    try:
        demo.url = demo.launch(prevent_thread_lock=True, quiet=True, **options)[1]
        yield demo
    finally:
        demo.close(verbose=False)


@contextmanager
def running(app, **options):
    """Serves an ASGI app on a thread of this process, and yields its address, with no slash at the end."""
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app, port=0, log_config=None, access_log=False, **options))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        while not server.started:
            assert thread.is_alive()
            time.sleep(0.01)
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join(10)


class Page:
    """A browser tab whose actions wait until the page has caught up."""

    def __init__(self, browser, url, width=1440, height=900, login=None, **options):
        self.context = browser.new_context(viewport={"width": width, "height": height}, **options)
        self.tab = self.context.new_page()
        self.complaints = []
        self.requested = []
        self.tab.on("console", lambda message: message.type == "error" and self.complaints.append(message.text))
        self.tab.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.tab.on("request", lambda request: self.requested.append(request.url))
        self.tab.goto(url)
        if login:
            self.log_in(*login)
        self.settle()

    def log_in(self, name, password):
        self.tab.fill("input[type=text]", name)
        self.tab.fill("input[type=password]", password)
        self.tab.press("input[type=password]", "Enter")

    def reopen(self, url, width=1440, height=900):
        """As a new visitor. A tab that has compiled Plotly once opens the page five times sooner than a new one."""
        self.tab.set_viewport_size({"width": width, "height": height})
        self.tab.mouse.move(0, 0)
        self.tab.goto(url)
        return self.settle()

    def leave(self):
        self.tab.unroute_all()
        if self.tab.url.startswith("http"):
            # Any other address of this origin would do. This one has an icon, so the browser asks for none.
            self.tab.route(blank := urljoin(self.tab.url, "blank"), lambda route: route.fulfill(**BLANK_PAGE), times=1)
            self.tab.goto(blank)
            self.tab.evaluate("sessionStorage.clear(), localStorage.clear()")
        return self

    def settle(self):
        """Waits until the whole page is current. A sign that the typing has ended spares the wait for a pause."""
        self.tab.wait_for_function(SETTLED, polling=15, timeout=120_000)  # by default it asks for every frame
        return self

    def click(self, selector):
        self.tab.click(selector)
        return self.settle()

    def fill(self, selector, text):
        self.tab.fill(selector, text)
        return self.settle()

    def type(self, text):
        return self.fill("#sentence textarea", text)

    def choose(self, selector, label):
        self.tab.select_option(selector, label=label)
        return self.settle()

    def from_menu(self, menu, entry):
        self.tab.click(f"#{menu} summary")
        return self.click(f"#{menu} {entry}")

    def pick_model(self, name):
        self.tab.click("#model summary")
        self.tab.fill("#hub-id", name)
        self.press("Enter").tab.wait_for_selector(f"#model summary:has-text('{name.split('/')[-1]}')")
        return self.settle()

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)
        return self.settle()

    def share_link(self):
        link = self.from_menu("share", "#copy-link").tab.input_value("#copied")
        self.click("#close-copied")
        return link

    def lit(self):
        """The weight printed under each token."""
        return [float(each or 0) for each in self.tab.locator("#tokens .token > small:last-child").all_text_contents()]

    def text(self, selector):
        return self.tab.inner_text(selector)

    def run_job(self, name):
        self.click(f"#{name} button").tab.wait_for_selector(f"#{name}[data-status=done]", timeout=120_000)
        return self.settle()

    def drawn(self, chart):
        """The numbers that a heatmap was drawn from, with None for an empty cell."""
        return self.tab.eval_on_selector(
            f"#{chart} .js-plotly-plot",
            "plot => plot._fullData[0].z.map(row => Array.from(row, z => Number.isNaN(z) ? null : z))",
        )

    def labels(self, chart, axis):
        """Those that are drawn along the axis "x", "y" or "y2"."""
        return self.tab.locator(f"#{chart} .{axis}tick text").all_text_contents()

    def span(self, chart):
        """How many columns are in view."""
        low, high = self.tab.eval_on_selector(f"#{chart} .js-plotly-plot", "plot => plot.layout.xaxis.range")
        return high - low

    def point(self, chart, x, y, columns, rows):
        """The middle of a cell, on the screen."""
        area = self.tab.locator(f"#{chart} .nsewdrag").first
        area.scroll_into_view_if_needed()
        box = area.bounding_box()
        return box["x"] + box["width"] * (x + 0.5) / columns, box["y"] + box["height"] * (y + 0.5) / rows

    def click_cell(self, *place):
        self.tab.mouse.click(*self.point(*place))
        return self.settle()

    def drag(self, chart, start, end, size):
        self.tab.mouse.move(*self.point(chart, *start, size, size))
        self.tab.mouse.down()
        self.tab.mouse.move(*self.point(chart, *end, size, size), steps=6)
        self.tab.mouse.up()
        return self.settle()

    def download(self, selector):
        if self.tab.locator(f"#share {selector}").count():
            self.tab.click("#share summary")
        with self.tab.expect_download() as started:
            self.tab.click(selector)
        return Path(started.value.path())
