"""The routes by which the page talks to the server. They skip Gradio's queue, and its delay on every keystroke."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from encoder.catalogue import LANGUAGES
from encoder.errors import InputError, refuse
from encoder.service.faults import reporting_faults
from encoder.service.host import Host
from encoder.service.quota import on_behalf_of
from encoder.ui import page
from encoder.ui.rendering.protocol import Message, Refusal


def as_json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content, separators=(",", ":")), status, media_type="application/json")


def refusal(error: InputError, message: object) -> Refusal:
    state = message.get("state") if isinstance(message, dict) else None
    language = state.get("language") if isinstance(state, dict) else None
    words = error.message(language if language in LANGUAGES else "en")
    return Refusal(refused=words, again=error.key in ("busy", "overtaken"), overtaken=error.key == "overtaken")


class Exchange:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.open_requests: list[str] = []  # the visitor of each; it is changed only on the web server's thread

    def routes(self) -> list[BaseRoute]:
        return [
            Route("/explorer/update", self.update, methods=["POST"]),
            Route("/explorer/tokens", self.tokens, methods=["POST"]),
            Route("/explorer/ahead/{visitor}", self.ahead, methods=["POST"]),
        ]

    async def update(self, request: Request) -> Response:
        return await self.respond(request, lambda message: as_json(page.update(self.host, message)))

    async def tokens(self, request: Request) -> Response:
        return await self.respond(request, lambda message: as_json(page.tokens(self.host, message)))

    async def ahead(self, request: Request) -> Response:
        message = Message(visitor=request.path_params["visitor"][:300], account=await account_of(request))
        return as_json(self.host.compute_thread.ahead_of(message.owner))

    async def respond(self, request: Request, answer: Callable[[Message], Response]) -> Response:
        """Reads the page's message and answers it on another thread. A refusal is an answer too."""
        content = None
        try:
            try:
                content = json.loads(await request.body())
            except (ValueError, RecursionError):
                raise refuse("event", value="JSON") from None
            with reporting_faults():
                message = Message.parse(content).of_account(await account_of(request))
                visitor = message.owner
                with self.host.jobs.present(visitor), self.place_in_queue(visitor), on_behalf_of(request.headers):
                    return await run_in_threadpool(answer, message)
        except InputError as error:
            return as_json(refusal(error, content))

    @contextmanager
    def place_in_queue(self, visitor: str) -> Iterator[None]:
        """A request is refused before it takes a thread, so one visitor cannot take them all."""
        limits, waiting = self.host.limits, self.open_requests
        if len(waiting) >= limits.requests_waiting or waiting.count(visitor) >= limits.requests_each:
            raise refuse("busy")
        waiting.append(visitor)
        try:
            yield
        finally:
            waiting.remove(visitor)


async def account_of(request: Request) -> str:
    return await request.app.get_current_user(request) or ""
