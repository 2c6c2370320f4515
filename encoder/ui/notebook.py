"""The whole page on a model that is in memory, inside a notebook. All of a notebook's pages share one server."""

import io
import secrets
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from encoder import Model
from encoder.catalogue import say
from encoder.errors import quote, refuse, whole_number
from encoder.service import uploads
from encoder.service.host import Host
from encoder.service.state import TUTORIAL
from encoder.ui.events.controls import Set
from encoder.ui.web import exchange, server

ADDRESS = "127.0.0.1"
HEIGHT = 800  # pixels
MOST_MODELS = 4  # a cell that loads and explores may be run many times, and each copy of the weights takes memory


@dataclass(eq=False, repr=False)
class Explorer:
    """One open page."""

    model_name: str  # as the page's list of models has it
    port: int
    opening: Set  # the event that takes a new visitor to this model and text
    key: str = field(default_factory=lambda: secrets.token_hex(4))
    memory: bytes = b"{}"  # what the page remembers, where the browser denies its frame any storage
    closed: threading.Event = field(default_factory=threading.Event)

    @property
    def path(self) -> str:
        return f"/?notebook={self.key}"

    @property
    def url(self) -> str:
        return f"http://{ADDRESS}:{self.port}{self.path}"

    def close(self) -> None:
        """The model is let go with its last page, and the server stops with the last page of all."""
        notebook_server().close(self)

    def wait(self) -> None:
        """Keeps a script running until Ctrl-C."""
        with suppress(KeyboardInterrupt):
            while not self.closed.wait(0.5):  # on Windows, Ctrl-C cannot end a wait that has no timeout
                pass
        self.close()

    def __repr__(self) -> str:
        return say("explore.closed") if self.closed.is_set() else say("explore.at", url=self.url)


class NotebookServer:
    """It listens only while a page is open."""

    def __init__(self) -> None:
        self.host = Host([TUTORIAL])
        self.app: server.Demo | None = None
        self.pages: dict[str, Explorer] = {}  # by key, the oldest first
        self.lock = threading.RLock()

    def open(self, model: Model, sentences: dict[str, Any]) -> Explorer:
        with self.lock:
            self.app = self.app or self.start()
            name = self.host.share_model(model)
            # Without a default model of its own, a page stays on this one when a newer one becomes the default.
            opening = Set(values={"request.model": name, "default_model": "", **sentences})
            page = Explorer(name, self.app.server_port, opening)
            self.pages[page.key] = page
            newest_first = list(dict.fromkeys(each.model_name for each in reversed(self.pages.values())))
            for old in [each for each in self.pages.values() if each.model_name in newest_first[MOST_MODELS:]]:
                self.close(old)
            return page

    def close(self, page: Explorer) -> None:
        with self.lock:
            if self.pages.pop(page.key, None) is None:
                return
            page.closed.set()
            if all(each.model_name != page.model_name for each in self.pages.values()):
                self.host.withdraw_model(page.model_name)
            if self.app and not self.pages:
                self.app.close(verbose=False)
                self.app = None
                self.host.clear()

    def start(self) -> server.Demo:
        routes = [
            Route("/explorer/notebook/{key}", self.opening),
            Route("/explorer/notebook/{key}/memory", self.memory, methods=["GET", "POST"]),
        ]
        app = server.Demo(self.host, routes)
        app.launch(server_name=ADDRESS, prevent_thread_lock=True, quiet=True, inline=False)
        return app

    def opening(self, request: Request) -> Response:
        if page := self.pages.get(request.path_params["key"]):
            return exchange.as_json(page.opening.model_dump())
        is_chinese = request.headers.get("accept-language", "").lower().startswith("zh")
        return PlainTextResponse(say("explore.closed", "zh" if is_chinese else "en"), 404)

    async def memory(self, request: Request) -> Response:
        if not (page := self.pages.get(request.path_params["key"])):
            return Response(status_code=404)
        if request.method == "POST":
            page.memory = await request.body()
            return Response(status_code=204)
        return Response(page.memory, media_type="application/json")


@cache
def notebook_server() -> NotebookServer:
    return NotebookServer()


def explore(model: Model, text: Any = None, *, pair: Any = None, height: int = HEIGHT) -> Explorer:
    """Shows the page on this very model under the cell, or else prints its address. Without a text, on an example."""
    if not isinstance(model, Model):
        raise refuse("explore_source", value=quote(model))
    height = whole_number("height", height, 200, 10_000)
    page = notebook_server().open(
        model, opening_pictures(model, text, pair) if model.readout.reads_pictures else opening_sentences(text, pair)
    )
    show(page, height)
    return page


def explored(name: str) -> Model:
    """The model that an open page lists under this name. "Copy as Python" writes this call."""
    return notebook_server().host.models.shared_model(name)


def opening_sentences(text: str | None, pair: str | None) -> dict[str, Any]:
    if text is None and pair is None:
        return {"picked": True}  # the page then finds an example that suits the model
    for sentence in (text, "" if pair is None else pair):
        if not isinstance(sentence, str):
            raise refuse("not_text", value=quote(sentence))
    return {"request.text": text, "request.pair": pair or ""}


def opening_pictures(model: Model, picture: Any, pair: Any) -> dict[str, Any]:
    """Each is handed to the page as an upload, as the model sees it."""
    chosen: dict[str, Any] = {"picked": True}
    for path, given in {"request.picture": picture, "request.second_picture": pair}.items():
        if given is not None:
            seen = model.plan(given).text.picture
            assert seen
            seen.image.save(file := io.BytesIO(), "PNG")
            chosen[path] = str(uploads.keep(f"{Path(seen.name).stem}.png", file.getvalue(), model.limits))
    return chosen


def show(page: Explorer, height: int) -> None:
    # IPython is no dependency of ours. A notebook has imported it already.
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        print(say("explore.outside", url=page.url))
    elif type(shell).__module__.startswith("google.colab"):  # the kernel is far away, behind Colab's own proxy
        import_module("google.colab.output").serve_kernel_port_as_iframe(page.port, path=page.path, height=height)
    else:
        display = import_module("IPython.display")
        extras = ['title="Encoder Explorer"', 'allow="clipboard-write"']
        display.display(display.IFrame(page.url, "100%", height, extras))
