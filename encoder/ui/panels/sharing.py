"""The share link, the Python script and the downloads."""

import os
from contextlib import suppress
from dataclasses import replace

from encoder import Concept, Erase, InputError, Steer, Trace
from encoder.errors import refuse
from encoder.service import concepts, links, pictures
from encoder.service.runnable import Runnable
from encoder.service.script import Beside, document_script, python_script, with_table_concepts
from encoder.service.state import TRAINED, Request, Shared
from encoder.ui import history
from encoder.ui.events.controls import Bind
from encoder.ui.events.in_browser import Copy, Download
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Message, Node
from encoder.ui.rendering.tree import button, el, field, menu
from encoder.ui.screen import Screen
from encoder.ui.tabs import compare, document, inside, question
from encoder.ui.tabs.activations.script import activation_lines
from encoder.ui.tabs.explain import methods, passages, words

HUB = "https://huggingface.co"


def share_menu(screen: Screen, trace: Trace | None) -> Node:
    """A long text has no map of all its heads, and of the selected head only the chosen word's row is on the screen."""
    kinds = {kind: f"download.{kind}" for kind in ("head", "overview", "trace", "report") if trace}
    if trace and screen.is_document:
        kinds = {kind: key for kind, key in kinds.items() if kind != "overview"} | {"head": "document.download.head"}
    return menu(
        screen.say("share"),
        button(screen.say("copy.link"), Copy(panel="link"), "#copy-link"),
        button(screen.say("copy.python"), Copy(panel="python"), "#copy-python"),
        [button(screen.say(key), Download(kind=kind), f"#download-{kind}") for kind, key in kinds.items()],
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
        if panel == "link" and needs_own_table(screen):
            words = f"{words} {screen.say('copied.link.no_table')}"
        return field(words, area, ".grow")

    close = button("×", Bind(field="panel", value=""), ".quiet#close-copied", aria_label=screen.say("dismiss"))
    return el("section.card#copied-panel", parts.attempt(screen, box), close)


def concepts_from_tables(screen: Screen) -> list[Concept]:
    items = screen.request.interventions
    return [item.concept for item in items if isinstance(item, Steer | Erase) and not item.concept.typed]


def needs_own_table(screen: Screen) -> bool:
    """Whether the page shows something that was made from a table's rows, which a link cannot hold."""
    uses_table = screen.state.concept.from_table or screen.view.contexts_in == "table"
    return bool(concepts_from_tables(screen)) or (uses_table and screen.view.tab == "activations")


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
    shared = shared.change({"concept": state.concept})
    shared = shared.change({"lacks_upload": screen.is_of_picture and any(map(pictures.is_upload, state.pictures))})
    shared = shared.change({"studies": {name: own.change(own.fresh_look()) for name, own in state.studies}})
    if state.table.startswith("sample:"):
        shared = shared.change({"sample": state.table.removeprefix("sample:"), "sample_source": state.table_source})
    return links.to_fragment(shared, screen.host.limits)


def without_uploads(request: Request) -> Request:
    """Whoever knew an upload's name could open it, so a sample takes its place."""
    if pictures.is_upload(request.picture):
        request = request.change({"picture": "", "member": "", "entry": 0})
    return request.change({"second_picture": ""}) if pictures.is_upload(request.second_picture) else request


def if_stopped(screen: Screen) -> str:
    results = [job.result for name in screen.studies if (job := history.shown(screen, name)) and job.result]
    return "" if all(each.basis.complete for each in results) else f"# {screen.say('script.partial')}\n"


def script(screen: Screen) -> str:
    runs = [screen.request, *(call.request for call in screen.studies.values())]
    items = [item for run in runs for item in run.interventions if isinstance(item, Steer | Erase)]
    made = filter(None, (concepts.from_table(screen.host, screen.visitor, item.concept) for item in items))
    return with_table_concepts(screen.host, screen.request, plain_script(screen), list(made))


def plain_script(screen: Screen) -> str:
    calls = list(screen.studies.values())
    if screen.is_document:
        trace = document.trace_of(screen)
        place = trace and (*document.chosen_head(screen, trace), document.chosen_token(screen, trace))
        usual = screen.layer, screen.head, screen.token
        return document_script(screen.host, document.run_request(screen), screen.view.tab, place or usual, calls)
    view = screen.view.change(
        {"layer": screen.layer, "head": screen.head, "token": screen.token, "stage": inside.chosen(screen)}
    )
    beside = Beside(other=screen.other.request if screen.other else None)
    if view.tool == "explain":
        view = view.change({"method": methods.chosen(screen), "without": words.taken_out(screen, screen.trace())})
        with suppress(InputError):  # the tab shows why there is no ranking, and the rest still holds
            if passages.ranking(screen):
                query = passages.run_of(screen, screen.state.request.text, prompt=screen.state.request.prompt)
                beside = replace(beside, query=query.request)
    if view.tool == "activations" and screen.is_of_picture:
        beside = replace(beside, second_picture=screen.second_run().request)
    elif view.tool == "activations":
        beside = replace(beside, more_lines=tuple(activation_lines(screen)))
    if view.tool == "compare" and isinstance(screen.pinned, Runnable):
        with suppress(InputError):  # the tab then shows the two heads side by side
            compare.compute(screen, screen.trace())
            beside = replace(beside, lines_up=True)
    pinned = screen.pinned.request if isinstance(screen.pinned, Runnable) else screen.state.pinned
    shared = Shared(request=screen.request, view=view, pinned=pinned)
    asked = None if question.what_is_missing(screen) else screen.question()
    return python_script(screen.host, screen.model, shared, asked, calls, beside)
