"""Serves the page and the API with Gradio."""

import gc
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import gradio as gr
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from encoder import api
from encoder.catalogue import ASSETS, LANGUAGES
from encoder.errors import InputError, refuse
from encoder.limits import MB
from encoder.service.faults import reporting_faults
from encoder.service.host import Host
from encoder.ui import downloads, page
from encoder.ui.protocol import Message, Refusal

HEAD = '<link rel="stylesheet" href="explorer/web/page.css"><link rel="prefetch" href="explorer/plotly.js">'


def as_json(content: object, status: int = 200) -> Response:
    """Serialised here, because FastAPI would walk the whole tree again."""
    return Response(json.dumps(content, separators=(",", ":")), status, media_type="application/json")


def refusal(error: InputError, message: object) -> Refusal:
    state = message.get("state") if isinstance(message, dict) else None
    language = state.get("language") if isinstance(state, dict) else None
    return Refusal(refused=error.message(language if language in LANGUAGES else "en"), again=error.key == "busy")


def blocks(host: Host) -> gr.Blocks:
    def update(message: Any) -> Response:
        try:
            with reporting_faults():
                return as_json(page.update(host, Message.parse(message)))
        except InputError as error:
            return as_json(refusal(error, message))

    def tokens(message: Any) -> Response:
        try:
            with reporting_faults():
                return as_json(page.tokens(host, Message.parse(message)))
        except InputError:
            return as_json(None)  # `update` gets the same text, and says what is wrong

    expiry = host.limits.upload_seconds
    with gr.Blocks(
        title="Encoder Explorer", analytics_enabled=False, fill_width=True, delete_cache=(60, expiry)
    ) as app:
        start = (ASSETS / "web" / "start.js").read_text(encoding="utf-8")
        gr.HTML(
            html_template="<div></div>",
            head=HEAD,
            js_on_load=start,
            server_functions=[update, tokens],
            apply_default_css=False,
            elem_id="page",
        )
        api.add_endpoints(app, host)
    return app.queue(max_size=host.limits.requests_waiting)


def routes(host: Host) -> list[BaseRoute]:
    def make_file(kind: str, body: bytes) -> Response:
        message = None
        try:
            try:
                message = json.loads(body)
            except (ValueError, RecursionError):
                raise refuse("event", value="JSON") from None
            with reporting_faults():
                screen = page.ready_screen(host, Message.parse(message))
                content = host.drawing.call(lambda: downloads.make(screen, kind))
        except InputError as error:
            return as_json(refusal(error, message))
        return Response(content, media_type="application/octet-stream", headers={"X-File-Name": downloads.NAMES[kind]})

    async def download(request: Request) -> Response:
        return await run_in_threadpool(make_file, request.path_params["kind"], await request.body())

    async def leave(request: Request) -> Response:
        host.jobs.stop(request.path_params["visitor"])
        return Response(status_code=204)

    plotly_js = str(files("plotly") / "package_data" / "plotly.min.js")  # the wheel's own, so there is no CDN
    return [
        Mount("/explorer/web", StaticFiles(directory=ASSETS / "web")),
        Route("/explorer/plotly.js", lambda _: FileResponse(plotly_js)),
        Route("/explorer/download/{kind}", download, methods=["POST"]),
        Route("/explorer/leave/{visitor}", leave, methods=["POST"]),
    ]


def launch(host: Host, address: str, port: int | None) -> None:
    """For a process that does nothing else. It returns when the server stops."""
    app = blocks(host)
    gc.freeze()  # or the collector stops a keystroke now and then, to look through all of torch and Gradio
    serve(app, host, address, port)


def serve(
    app: gr.Blocks, host: Host, address: str, port: int | None, more_routes: Sequence[BaseRoute] = (), **options: Any
) -> None:
    """`options` are those of Gradio's `launch`."""
    limits = host.limits
    body_limit = Middleware(RequestBodyLimitMiddleware, max_body_size=limits.upload_bytes + MB)
    app.launch(
        server_name=address,
        server_port=port,
        share=False,  # left unsaid, Gradio would open a public tunnel from a hosted notebook
        app_kwargs={"routes": [*routes(host), *more_routes], "middleware": [body_limit]},
        theme=gr.themes.Base(font=["system-ui"], font_mono=["monospace"]),  # named fonts would be fetched from Google
        favicon_path=ASSETS / "web" / "icon.svg",
        max_threads=limits.requests_waiting + 20,
        max_file_size=limits.upload_bytes,
        run_history=False,  # it would write every keystroke to the browser's storage
        enable_monitoring=False,
        footer_links=[],
        ssr_mode=False,
        pwa=False,
        **options,
    )
