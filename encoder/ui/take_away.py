"""The share link, the Python script and the download buttons."""

from encoder import Trace
from encoder.errors import refuse
from encoder.service import links
from encoder.service.script import python_script
from encoder.service.state import TRAINED, Shared
from encoder.ui.screen import Screen
from encoder.ui.tabs import inside
from encoder.ui.tree import Node, button, el, field


def take_away(screen: Screen, trace: Trace | None, address: str) -> Node:
    def shown_text() -> Node:
        if screen.state.panel == "link":
            text = f"{address}#{share_fragment(screen)}"
        else:
            view = screen.view.change({"layer": screen.layer, "head": screen.head, "stage": inside.chosen(screen)})
            shared = Shared(request=screen.request, view=view, pinned=screen.state.pinned)
            text = python_script(screen.host, screen.model, shared, screen.question(trace))
        box = el("textarea#copied", readonly="", rows=min(text.count("\n") + 3, 18), value=text, copy=True)
        return field(screen.say(f"copied.{screen.state.panel}"), box)

    copies = [
        button(screen.say(f"copy.{kind}"), {"do": "copy", "panel": kind}, f"#copy-{kind}")
        for kind in ("link", "python")
    ]
    kinds = ("head", "trace", "report") if trace else ()
    files = [
        button(screen.say(f"download.{kind}"), {"do": "download", "kind": kind}, f"#download-{kind}") for kind in kinds
    ]
    return el(
        "section.card#take-away",
        el("h2", screen.say("take_away")),
        el(".row", copies, files),
        screen.state.panel and screen.attempt(shown_text),
    )


def share_fragment(screen: Screen) -> str:
    state = screen.state
    if any(request and request.model.startswith(TRAINED) for request in (state.request, state.pinned)):
        raise refuse("link_trained")
    return links.to_fragment(Shared(request=state.request, view=state.view, pinned=state.pinned), screen.host.limits)
