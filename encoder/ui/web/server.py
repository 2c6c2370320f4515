"""The page and the API as a Gradio app."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any

import gradio as gr
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.routing import BaseRoute

from encoder import api, own_process
from encoder.catalogue import ASSETS
from encoder.errors import InputError, refuse
from encoder.service import uploads
from encoder.service.faults import reporting_faults
from encoder.service.host import Host
from encoder.ui.web import figures
from encoder.ui.web.api_calls import ApiCalls
from encoder.ui.web.early_head import ICON, EarlyHead
from encoder.ui.web.logins import Logins
from encoder.ui.web.routes import GuardedRoutes, closed_routes, page_routes
from encoder.ui.web.transfers import Transfers

HEAD = '<link rel="stylesheet" href="explorer/web/page.css"><link rel="prefetch" href="explorer/plotly.js">'
TIDY_SECONDS = 30


class Demo(gr.Blocks):
    """`launch` takes the same arguments as Gradio's, and `launch_options` are their defaults."""

    def __init__(self, host: Host, more_routes: Sequence[BaseRoute] = (), **launch_options: Any) -> None:
        super().__init__(title="Encoder Explorer", analytics_enabled=False, fill_width=True)
        self.host = host
        self.launch_options = launch_options
        self.calls = ApiCalls(host)
        self.logins = Logins()
        self.routes = [*page_routes(host), figures.route(), *more_routes, *self.calls.routes(), *closed_routes()]
        with self:
            gr.HTML(
                html_template="<div></div>",
                head=HEAD,
                js_on_load=(ASSETS / "web" / "start.js").read_text(encoding="utf-8"),
                apply_default_css=False,
                elem_id="page",
                key=self.app_id,  # it differs after a reload, so that the browser redraws the page
            )
            api.describe_endpoint()

    def launch(self, *positional: Any, **options: Any) -> Any:
        usual = {
            "share": False,  # by default, Gradio would open a public tunnel from a hosted notebook
            "favicon_path": ICON,
        }
        return super().launch(*positional, **self.gradio_options(usual | self.launch_options | options))

    def gradio_options(self, given: dict[str, Any]) -> dict[str, Any]:
        """What launching and mounting have in common."""
        usual = {
            "theme": gr.themes.Base(font=["system-ui"], font_mono=["monospace"]),  # web fonts would come from Google
            "auth_message": "Encoder Explorer",
            "run_history": False,  # it would write to the browser's storage
            "enable_monitoring": False,
            "footer_links": [],
            "ssr_mode": False,
            "pwa": False,
        }
        theirs = given.get("app_kwargs") or {}
        ours = {
            "routes": [GuardedRoutes(), *theirs.get("routes", ())],
            "middleware": [
                *theirs.get("middleware", ()),
                Middleware(Transfers, self.host.limits),
                Middleware(EarlyHead),
            ],
            "lifespan": tidying(theirs.get("lifespan", lambda app: nullcontext())),
        }
        return usual | given | {"app_kwargs": theirs | ours}

    def run_startup_events(self) -> None:
        """Gradio's, without starting its queue, which nothing joins and which would poll a thousand times a second."""
        self.is_running = True
        self.create_limiter()

    async def tidy(self, login_tokens: dict[str, str]) -> None:
        self.calls.tidy()
        self.logins.tidy(login_tokens, self.host.limits)
        await run_in_threadpool(uploads.tidy, self.host.limits)


def tidying(lifespan: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Adds to an app's lifespan the dropping of what has expired, which must go on when nobody visits."""

    async def keep_tidy(app: Any) -> None:
        while True:
            with suppress(InputError), reporting_faults():  # a fault is logged, and must not end the loop
                await app.get_blocks().tidy(app.tokens)
            await asyncio.sleep(TIDY_SECONDS)

    @asynccontextmanager
    async def with_tidying(app: Any) -> AsyncIterator[Any]:
        task = asyncio.create_task(keep_tidy(app))
        try:
            async with lifespan(app) as state:
                yield state
        finally:
            task.cancel()

    return with_tidying


def freeze_libraries() -> None:
    """Otherwise the garbage collector delays keystrokes by scanning all of torch, `transformers` and Gradio."""
    gc.collect()
    gc.freeze()


def serve(demo: Demo) -> None:
    """For a process that does nothing else. It returns when the server stops."""
    demo.host.started.add_done_callback(lambda _: own_process.collect_garbage_as_usual())
    if not demo.dev_mode:  # there, freezing would keep every reload's model in memory
        demo.host.started.add_done_callback(lambda _: freeze_libraries())
    try:
        demo.launch()
    except (OSError, OverflowError) as error:
        options = demo.launch_options
        raise refuse("listen", address=options["server_name"], port=options["server_port"] or 7860) from error
