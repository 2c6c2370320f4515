"""All of our routes, and the one place through which a request reaches them."""

from collections.abc import Sequence
from importlib.resources import files
from typing import NoReturn

from starlette.concurrency import run_in_threadpool
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Match, NoMatchFound, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from encoder.catalogue import ASSETS
from encoder.errors import InputError, refuse
from encoder.service import uploads
from encoder.service.host import Host
from encoder.ui import page
from encoder.ui.rendering.protocol import Message
from encoder.ui.web import downloads
from encoder.ui.web.exchange import Exchange, account_of, as_json
from encoder.ui.web.transfers import refusal

CHOSEN = "explorer.route"  # where a request's scope holds the route that matched
# These only describe the app. The rest of Gradio's API keeps files or sessions for any caller, or fetches a URL.
OPEN_GRADIO_API = {"app_id", "dev", "info", "login_check", "mcp", "openapi.json", "startup-events", "theme.css", "user"}
# Another site's page can send these types only after a CORS preflight, so requiring them stops forged requests.
BODY_TYPES = {"application/json", "application/octet-stream"}


def page_routes(host: Host) -> list[BaseRoute]:
    exchange = Exchange(host)

    def make_file(kind: str, message: Message) -> Response:
        screen = page.ready_screen(host, message)
        content = host.drawing.call(lambda: downloads.make(screen, kind))
        return Response(
            content, media_type="application/octet-stream", headers={"X-File-Name": downloads.file_names()[kind]}
        )

    async def download(request: Request) -> Response:
        return await exchange.respond(request, lambda message: make_file(request.path_params["kind"], message))

    async def upload(request: Request) -> Response:
        name, visitor = (request.query_params.get(each, "") for each in ("name", "visitor"))
        owner = Message(visitor=visitor[:300], account=await account_of(request)).owner
        try:
            with host.jobs.present(owner):  # a slow connection may take minutes
                path = await run_in_threadpool(uploads.keep, name, await request.body(), host.limits, visitor)
        except InputError as error:
            return refusal(request, error)
        return as_json({"path": str(path)})

    web_files = StaticFiles(directory=ASSETS / "web")

    async def web_file(request: Request) -> Response:
        return await web_files.get_response(request.path_params["path"], request.scope)

    async def plotly_js(_: Request) -> Response:
        return FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"))  # Plotly's own copy, not a CDN's

    return [
        *(compressed(route) if host.public else route for route in exchange.routes()),
        Route("/explorer/web/{path:path}", web_file),  # a `Mount` would not match behind a proxy that strips a prefix
        Route("/explorer/plotly.js", plotly_js),
        Route("/explorer/download/{kind}", download, methods=["POST"]),
        Route("/explorer/upload", upload, methods=["POST"]),
    ]


def compressed(route: BaseRoute) -> BaseRoute:
    """Gradio compresses only paths with a file extension. A keystroke waits for this, so it uses the fastest level.

    It is for public servers only, since on localhost compressing takes longer than sending.
    """
    if isinstance(route, Route):
        route.app = GZipMiddleware(route.app, compresslevel=1)
    return route


def closed_routes() -> list[BaseRoute]:
    """They are matched before Gradio's own. Its `/pwa_icon` would resize the icon to any size that is asked for."""
    return [GradioApiRoute("/gradio_api/{path:path}", closed, methods=["GET", "POST"]), Route("/pwa_icon/{_}", closed)]


async def closed(request: Request) -> Response:
    return refusal(request, refuse("closed_route"))


class GradioApiRoute(Route):
    """Matches all of Gradio's API but `OPEN_GRADIO_API`."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        is_open = match is not Match.NONE and found["path_params"]["path"].split("/")[0] in OPEN_GRADIO_API
        return (Match.NONE, {}) if is_open else (match, found)


def could_be_a_form(request: Request) -> bool:
    has_body = request.method == "POST" and request.headers.get("content-length") != "0"
    return has_body and request.headers.get("content-type", "").partition(";")[0].strip().lower() not in BODY_TYPES


class GuardedRoutes(BaseRoute):
    """Stands for all of our routes in Gradio's app, and asks for its login before any of them.

    It looks them up on each request, since `gradio app.py` reloads by putting a new page into the running app.
    """

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        routes: Sequence[BaseRoute] = scope["app"].get_blocks().routes
        # A proxy may have stripped the prefix, and a prefix of "/explorer" must not then be taken off again.
        for view in (scope, {**scope, "root_path": ""}):
            for route in routes:
                match, found = route.matches(view)
                if match is Match.FULL:
                    return match, {**found, CHOSEN: route}
        return Match.NONE, {}

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if not await scope["app"].is_authenticated(request):
            await refusal(request, refuse("login"))(scope, receive, send)
        elif could_be_a_form(request):
            await refusal(request, refuse("body_type"))(scope, receive, send)
        else:
            await scope[CHOSEN].handle(scope, receive, send)

    def url_path_for(self, name: str, /, **path_params: object) -> NoReturn:
        raise NoMatchFound(name, path_params)
