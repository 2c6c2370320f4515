"""The share link, the Python script and the download buttons."""

from encoder.errors import refuse
from encoder.runs.trace import Trace
from encoder.service import links
from encoder.service.host import TRAINED
from encoder.service.script import python_script
from encoder.service.state import Shared
from encoder.ui.scene import Scene
from encoder.ui.tabs import inside
from encoder.ui.tree import Node, button, el, field


def take_away(scene: Scene, trace: Trace | None, address: str) -> Node:
    def shown_text() -> Node:
        if scene.state.panel == "link":
            text = f"{address}#{share_fragment(scene)}"
        else:
            view = scene.view.change({"layer": scene.layer, "head": scene.head, "stage": inside.chosen(scene)})
            shared = Shared(request=scene.request, view=view, pinned=scene.state.pinned)
            text = python_script(scene.host, shared, scene.position(trace) if trace else None)
        box = el("textarea#copied", readonly="", rows=min(text.count("\n") + 3, 18), value=text, copy=True)
        return field(scene.say(f"copied.{scene.state.panel}"), box)

    copies = [
        button(scene.say(f"copy.{kind}"), {"do": "copy", "panel": kind}, f"#copy-{kind}") for kind in ("link", "python")
    ]
    kinds = ("head", "trace", "report") if trace else ()
    files = [
        button(scene.say(f"download.{kind}"), {"do": "download", "kind": kind}, f"#download-{kind}") for kind in kinds
    ]
    return el(
        "section.card#take-away",
        el("h2", scene.say("take_away")),
        el(".row", copies, files),
        scene.state.panel and scene.attempt(shown_text),
    )


def share_fragment(scene: Scene) -> str:
    state = scene.state
    if any(request and request.model.startswith(TRAINED) for request in (state.request, state.pinned)):
        raise refuse("link_trained")
    return links.to_fragment(Shared(request=state.request, view=state.view, pinned=state.pinned), scene.host.limits)
