"""One round trip: apply the browser's events to its state, find the model, compute, and draw."""

from contextlib import suppress
from typing import Any

from encoder import views
from encoder.catalogue import say
from encoder.errors import InputError, refuse
from encoder.service.faults import reporting_faults
from encoder.service.host import Host
from encoder.service.models import Loading
from encoder.service.runnable import fit
from encoder.service.state import Frozen, Name, Request
from encoder.ui import actions, frame
from encoder.ui.lessons import EXAMPLES
from encoder.ui.screen import POLL_SECONDS, PageState, Screen
from encoder.ui.tree import Node

LOAD_WAIT_SECONDS = 1.5  # a model from the cache is ready within this, with no progress bar flashing by
HEARTBEAT_SECONDS = 10


class Message(Frozen):
    """What the browser sends."""

    visitor: Name
    state: dict[str, Any] | None = None
    events: list[dict[str, Any]] = []  # noqa: RUF012
    language: Name = "en"  # the browser's own, for a first visit
    address: str = ""  # the page's, for share links


def first_state(host: Host, message: Message) -> PageState:
    default = host.models.default
    with suppress(InputError):  # a state kept by an older page starts afresh
        if message.state:
            state = PageState.parse(message.state)
            if state.default_model in ("", default):
                return state
            # The server was restarted on another model, which is then the one wanted.
            return state.change({"default_model": default, "request.model": default, "picked": True})
    request = Request(model=default, text=EXAMPLES[0].text)
    return PageState(
        request=request, default_model=default, language="zh" if message.language.lower().startswith("zh") else "en"
    )


def update(host: Host, message: Message) -> dict[str, Any]:
    state = first_state(host, message)
    host.jobs.seen(message.visitor)
    if message.events:
        state = state.change({"error": ""})
    for event in message.events:
        try:
            with reporting_faults():
                state = actions.apply(host, message.visitor, state, event)
        except InputError as error:
            state = state.change({"error": error.message(state.language)})
    state, found = find_screen(host, message.visitor, state)
    if isinstance(found, Loading):
        return reply(host, state, frame.loading(host, state, found), POLL_SECONDS)
    with host.waiting.including(found.run):
        host.arithmetic.call(lambda: frame.compute(found))
    tree = host.drawing.call(lambda: frame.draw(found, message.address))
    return reply(host, state, tree, found.poll or (HEARTBEAT_SECONDS if host.jobs.of(message.visitor) else None))


def find_screen(host: Host, visitor: str, state: PageState) -> tuple[PageState, Screen | Loading]:
    """A model that fails to load leaves the last one in place, and says why."""
    fallbacks = [state.last_model, host.models.default, "tutorial"]
    while True:
        try:
            model = host.fetch(state.request, visitor, LOAD_WAIT_SECONDS)
            break
        except InputError as error:
            fallbacks = [name for name in fallbacks if name and name != state.request.model]
            if not fallbacks and state.request.architecture == Request(model="").architecture:
                raise
            back: dict[str, Any] = {"request.model": fallbacks[0]} if fallbacks else {"request.architecture": {}}
            back |= {"picked": False, "view.lesson": ""}  # a lesson's claims are about its own model
            state = state.change(back | {"error": state.error or error.message(state.language)})
    if isinstance(model, Loading):
        return state, model
    if state.picked and state.request.model != state.last_model:
        state = state.change({"request.layers": None, "view.target": "", "view.other": "", "view.metric": ""})
    run = fit(model, state.request)
    changes: dict[str, Any] = {"last_model": run.request.model, "picked": False}
    if run.dropped:
        listed = "; ".join(views.describe(item, language=state.language) for item in run.dropped)
        changes |= {
            "request.interventions": run.request.interventions,
            "dropped": f"{state.dropped}; {listed}".lstrip("; "),
        }
    state = state.change(changes)
    screen = Screen(host, visitor, state, run)
    if state.pinned and state.view.tool == "compare":
        try:
            pinned_model = host.fetch(state.pinned, visitor, LOAD_WAIT_SECONDS)
            screen.pinned = pinned_model if isinstance(pinned_model, Loading) else fit(pinned_model, state.pinned)
        except InputError as error:
            screen.pinned = error
    return state, screen


def reply(host: Host, state: PageState, tree: Node, poll: float | None) -> dict[str, Any]:
    return {
        "state": state.model_dump(),
        "tree": tree,
        "poll": poll,
        "upload_bytes": host.limits.upload_bytes,
        "offline": say("offline", state.language),
    }


def ready_screen(host: Host, message: Message) -> Screen:
    _, screen = find_screen(host, message.visitor, first_state(host, message))
    if isinstance(screen, Loading):
        raise refuse("busy")
    return screen
