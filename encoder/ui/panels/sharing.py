"""The share link, the Python script and the downloads."""

import os
from contextlib import suppress

from encoder import InputError, Trace
from encoder.errors import refuse
from encoder.service import links, pictures
from encoder.service.runnable import Runnable
from encoder.service.script import document_script, python_script
from encoder.service.state import TRAINED, Request, Shared
from encoder.ui.events.controls import Bind
from encoder.ui.events.in_browser import Copy, Download
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Message, Node
from encoder.ui.rendering.tree import button, el, field, menu
from encoder.ui.screen import Screen
from encoder.ui.tabs import document, inside, question
from encoder.ui.tabs.explain import methods, passages, words

HUB = "https://huggingface.co"


def share_menu(screen: Screen, trace: Trace | None) -> Node:
    kinds = ("head", "overview", "trace", "report") if trace else ()
    return menu(
        screen.say("share"),
        button(screen.say("copy.link"), Copy(panel="link"), "#copy-link"),
        button(screen.say("copy.python"), Copy(panel="python"), "#copy-python"),
        [button(screen.say(f"download.{kind}"), Download(kind=kind), f"#download-{kind}") for kind in kinds],
        marks=".to-left#share",
    )


def copied(screen: Screen, address: str) -> Node | None:
    """What was copied, for a browser that keeps the clipboard from the page."""
    panel = screen.state.panel
    if not panel:
        return None
    screen.follows |= {"layer", "head", "token"}

    def box() -> Node:
        text = f"{address}#{share_fragment(screen)}" if panel == "link" else if_stopped(screen) + script(screen)
        area = el("textarea#copied", readonly="", rows=min(text.count("\n") + 2, 9), value=text)
        lacks_result = panel == "link" and screen.view.tab in ("explain", "experiment", "corpus", "train")
        words = screen.say("copied.link.no_result" if lacks_result else f"copied.{panel}")
        if panel == "link" and screen.is_of_picture and any(map(pictures.is_upload, screen.state.pictures)):
            words = f"{words} {screen.say('copied.link.no_upload')}"
        return field(words, area, ".grow")

    close = button("×", Bind(field="panel", value=""), ".quiet#close-copied", aria_label=screen.say("dismiss"))
    return el("section.card#copied-panel", parts.attempt(screen, box), close)


def seen_address(message: Message) -> str:
    """A Space shows the page in a frame, and hands its own address's fragment on to it."""
    space = os.environ.get("SPACE_ID")
    return f"{HUB}/spaces/{space}" if space and message.embedded_in == HUB else message.address


def share_fragment(screen: Screen) -> str:
    state = screen.state
    if any(request and request.model.startswith(TRAINED) for request in (state.request, state.pinned)):
        raise refuse("link_trained")
    shared = Shared(
        request=without_uploads(state.request), view=state.view, pinned=state.pinned and without_uploads(state.pinned)
    )
    shared = shared.change({"lacks_upload": screen.is_of_picture and any(map(pictures.is_upload, state.pictures))})
    if state.corpus_file.startswith("sample:"):
        shared = shared.change({"sample": state.corpus_file.removeprefix("sample:"), "sample_source": state.source})
    return links.to_fragment(shared, screen.host.limits)


def without_uploads(request: Request) -> Request:
    """Whoever knew an upload's name could open it, so a sample takes its place."""
    if pictures.is_upload(request.picture):
        request = request.change({"picture": "", "member": "", "entry": 0})
    return request.change({"second_picture": ""}) if pictures.is_upload(request.second_picture) else request


def if_stopped(screen: Screen) -> str:
    results = [job.result for name in screen.studies if (job := screen.job(name)) and job.result]
    return "" if all(each.basis.complete for each in results) else f"# {screen.say('script.partial')}\n"


def script(screen: Screen) -> str:
    view = screen.view.change(
        {"layer": screen.layer, "head": screen.head, "token": screen.token, "stage": inside.chosen(screen)}
    )
    asked = None if question.what_is_missing(screen) else screen.question()
    query = None
    if screen.is_document:
        return document_script(screen.host, document.run_request(screen), screen.view, list(screen.studies.values()))
    if view.tool == "explain":
        view = view.change({"method": methods.chosen(screen), "without": words.taken_out(screen, screen.trace())})
        with suppress(InputError):  # the tab shows why there is no ranking, and the rest still holds
            if passages.ranking(screen):
                query = passages.run_of(screen, screen.state.request.text, prompt=screen.state.request.prompt).request
    pinned = screen.pinned.request if isinstance(screen.pinned, Runnable) else screen.state.pinned
    shared = Shared(request=screen.request, view=view, pinned=pinned)
    other = screen.other.request if screen.other else None
    return python_script(screen.host, screen.model, shared, asked, list(screen.studies.values()), other, query)
