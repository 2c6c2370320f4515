"""Serves `/explore` at Gradio's addresses and in its protocol, to `curl` and to `gradio_client`.

Gradio's own queue keeps the unread replies of its last 2,000 sessions, with no expiry and no bound on their size. Here
only the request is kept. It runs when its caller comes to read the reply, so a call that nobody reads computes nothing.
"""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from encoder import api
from encoder.errors import InputError, refuse
from encoder.service.faults import reporting_faults
from encoder.service.host import Host

AT_ONCE = 4
HEARTBEAT_SECONDS = 15
LONGEST_SESSION = 100  # characters


@dataclass
class Call:
    arguments: str = ""  # kept as JSON, so that its length tells how much memory it takes
    refusal: str = ""  # why the arguments were refused, if they were
    session: str = ""  # `gradio_client` reads all the replies of its session from one stream
    is_being_read: bool = False
    posted: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, body: bytes, read_arguments: Callable[[dict[str, Any]], dict[str, Any]]) -> "Call":
        session = ""
        try:
            content = json_object(body)
            session = str(content.get("session_hash", ""))[:LONGEST_SESSION]
            return cls(json.dumps(read_arguments(content)), session=session)
        except InputError as error:
            return cls(refusal=str(error), session=session)


def json_object(body: bytes) -> dict[str, Any]:
    try:
        content = json.loads(body)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise refuse("api_body")
    return content


@dataclass(frozen=True)
class Reply:
    succeeded: bool
    content: str  # JSON


class ApiCalls:
    """`waiting` is changed only on the web server's thread."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.waiting: dict[str, Call] = {}  # by id, the oldest first
        self.threads = ThreadPoolExecutor(AT_ONCE, "encoder-api")

    def routes(self) -> list[BaseRoute]:
        posts = {"call/v2/explore": self.post_by_name, "call/explore": self.post_by_position, "queue/join": self.join}
        gets = {"call/v2/explore/{id}": self.read_one, "call/explore/{id}": self.read_one, "queue/data": self.read_all}
        return [
            *(Route(f"/gradio_api/{path}{end}", posts[path], methods=["POST"]) for path in posts for end in ("", "/")),
            *(Route(f"/gradio_api/{path}", gets[path]) for path in gets),
            Route("/gradio_api/cancel", self.cancel, methods=["POST"]),
        ]

    def tidy(self) -> None:
        """Drops the calls that have expired, the oldest if they are too many, and the largest if they are too large."""
        limits = self.host.limits
        for id_, call in list(self.waiting.items()):
            if (
                len(self.waiting) <= limits.unread_calls
                and time.monotonic() - call.posted <= limits.unread_call_seconds
            ):
                break
            del self.waiting[id_]
        sizes = {id_: len(call.arguments) for id_, call in self.waiting.items()}
        while sum(sizes.values()) > limits.unread_calls_bytes:
            largest = max(sizes, key=sizes.__getitem__)
            del sizes[largest], self.waiting[largest]

    def keep(self, call: Call) -> str:
        id_ = secrets.token_hex(16)
        self.waiting[id_] = call
        self.tidy()
        return id_

    async def post_by_name(self, request: Request) -> Response:
        return self.receipt(await run_in_threadpool(Call.of, await request.body(), api.named_arguments))

    async def post_by_position(self, request: Request) -> Response:
        return self.receipt(await run_in_threadpool(Call.of, await request.body(), api.listed_arguments))

    def receipt(self, call: Call) -> Response:
        """A refused call has an id too, so a script that goes on to read the reply gets the same sentence."""
        receipt = {"event_id": self.keep(call)}
        return JSONResponse(receipt | {"error": call.refusal}, 422) if call.refusal else JSONResponse(receipt)

    async def join(self, request: Request) -> Response:
        call = await run_in_threadpool(Call.of, await request.body(), api.listed_arguments)
        return JSONResponse({"event_id": self.keep(call)}) if call.session else self.receipt(call)

    async def cancel(self, request: Request) -> Response:
        try:
            content = await run_in_threadpool(json_object, await request.body())
        except InputError as error:
            return JSONResponse({"error": str(error)}, 422)
        self.waiting.pop(str(content.get("event_id")), None)
        return JSONResponse({"success": True})

    async def read_one(self, request: Request) -> Response:
        async def events() -> AsyncIterator[str]:
            async for reply in self.heartbeats_then_reply(request.path_params["id"]):
                if reply is None:
                    yield "event: heartbeat\ndata: null\n\n"
                else:
                    yield f"event: {'complete' if reply.succeeded else 'error'}\ndata: {reply.content}\n\n"

        return StreamingResponse(events(), media_type="text/event-stream")

    async def read_all(self, request: Request) -> Response:
        """One call at a time, so that a caller with many takes turns with the others."""
        session = request.query_params.get("session_hash", "")[:LONGEST_SESSION]

        def next_id() -> str | None:
            ids = (id_ for id_, call in self.waiting.items() if call.session == session and not call.is_being_read)
            return next(ids, None) if session else None

        async def events() -> AsyncIterator[str]:
            while id_ := next_id():
                async for reply in self.heartbeats_then_reply(id_):
                    yield 'data: {"msg": "heartbeat"}\n\n' if reply is None else completion(id_, reply)
            yield 'data: {"msg": "close_stream"}\n\n'

        return StreamingResponse(events(), media_type="text/event-stream")

    async def heartbeats_then_reply(self, id_: str) -> AsyncIterator[Reply | None]:
        """Each None is a heartbeat, which keeps a proxy from closing the stream while the call runs."""
        if id_ not in self.waiting or self.waiting[id_].is_being_read:
            yield failure(str(refuse("api_call_gone")))
            return
        self.waiting[id_].is_being_read = True
        running = asyncio.wrap_future(self.threads.submit(self.run, id_))
        try:
            while not (await asyncio.wait([running], timeout=HEARTBEAT_SECONDS))[0]:
                yield None
        finally:
            running.cancel()  # in case the caller has hung up before the call began
            self.waiting.pop(id_, None)
        yield running.result()

    def run(self, id_: str) -> Reply:
        try:
            with reporting_faults():
                if (call := self.waiting.get(id_)) is None:
                    raise refuse("api_call_gone")
                if call.refusal:
                    return failure(call.refusal)
                return Reply(True, json.dumps([api.answer(self.host, **json.loads(call.arguments))]))
        except InputError as error:
            return failure(str(error))


def failure(sentence: str) -> Reply:
    return Reply(False, json.dumps({"error": sentence, "duration": 10, "visible": True, "title": "Error"}))


def completion(id_: str, reply: Reply) -> str:
    output = f'{{"data": {reply.content}, "is_generating": false}}' if reply.succeeded else reply.content
    about = f'"msg": "process_completed", "event_id": "{id_}", "success": {json.dumps(reply.succeeded)}'
    return f'data: {{{about}, "output": {output}}}\n\n'
