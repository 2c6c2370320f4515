"""The routes by which the page talks to the server. They skip Gradio's queue, and its delay on every keystroke."""

import json
from collections.abc import Callable

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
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


async def respond(request: Request, answer: Callable[[Message], Response]) -> Response:
    """Reads the page's message and answers it on another thread. A refusal is an answer too."""

    account = await request.app.get_current_user(request) or ""

    def parse_and_answer(body: bytes) -> Response:
        message = None
        try:
            try:
                message = json.loads(body)
            except (ValueError, RecursionError):
                raise refuse("event", value="JSON") from None
            with reporting_faults(), on_behalf_of(request.headers):
                return answer(Message.parse(message).of_account(account))
        except InputError as error:
            return as_json(refusal(error, message))

    try:
        return await run_in_threadpool(parse_and_answer, await request.body())
    except ClientDisconnect:
        return Response(status_code=400)  # nobody is left to read it


def routes(host: Host) -> list[BaseRoute]:
    async def update(request: Request) -> Response:
        return await respond(request, lambda message: as_json(page.update(host, message)))

    async def tokens(request: Request) -> Response:
        return await respond(request, lambda message: as_json(page.tokens(host, message)))

    async def ahead(request: Request) -> Response:
        account = await request.app.get_current_user(request) or ""
        return as_json(
            host.arithmetic.ahead_of(Message(visitor=request.path_params["visitor"][:300], account=account).owner)
        )

    return [
        Route("/explorer/update", update, methods=["POST"]),
        Route("/explorer/tokens", tokens, methods=["POST"]),
        Route("/explorer/ahead/{visitor}", ahead, methods=["POST"]),
    ]
