"""Puts the parts of the page together."""

from types import ModuleType

from encoder.catalogue import say
from encoder.errors import InputError
from encoder.limits import MB
from encoder.service.host import Host
from encoder.service.models import Loading
from encoder.service.worker import contained
from encoder.ui import outcome, sidebar
from encoder.ui.header import header, lesson
from encoder.ui.inputs import model_notice, model_picker, sentences, token_chips, trained_names, unknown_hint
from encoder.ui.scene import PageState, Scene
from encoder.ui.tabs import activations, attention, corpus, experiment, explain, inside, train
from encoder.ui.take_away import take_away
from encoder.ui.tree import Node, bind, button, el, notice, numbers, select, setting

TABS: dict[str, ModuleType] = {
    "attention": attention,
    "inside": inside,
    "activations": activations,
    "explain": explain,
    "experiment": experiment,
    "corpus": corpus,
    "train": train,
}
WITHOUT_SENTENCE = ("corpus", "train")


def draw(scene: Scene, address: str) -> Node:
    state, tab = scene.state, TABS[scene.view.tab]
    trace, problem = None, None
    try:
        with contained():
            trace = scene.trace(tab.captures(scene) if hasattr(tab, "captures") else ())
    except InputError as error:
        problem = (
            el("p.muted#prompt", scene.say("prompt"))
            if error.key == "empty"
            else notice(error.message(scene.language), "error")
        )
    body = None
    if scene.view.tab in WITHOUT_SENTENCE:
        body = scene.attempt(lambda: tab.draw(scene))
    elif trace:
        body = scene.attempt(lambda: tab.draw(scene, trace))
    # On the Experiment tab the outcome stands beside the painter, where it cannot push it about.
    above = None
    if trace is None or scene.view.tab == "corpus":
        above = outcome.chips(scene, trace.tokens if trace else [])
    elif scene.view.tab not in ("experiment", "train"):
        above = scene.attempt(lambda: outcome.draw(scene, trace))
    results = [
        el("#tokens", token_chips(scene, trace) if trace else None),
        problem,
        model_notice(scene),
        trace and unknown_hint(scene, trace),
        above,
    ]
    panel = el("#panel", body, role="tabpanel", aria_labelledby=f"tab-{scene.view.tab}")
    main = [tab_bar(scene), panel, take_away(scene, trace, address)]
    return layout(scene.host, state, trained_names(scene), results, sidebar.draw(scene, trace), main)


def loading(host: Host, state: PageState, load: Loading) -> Node:
    sizes = say("loading.sizes", state.language, done=load.done // MB, total=load.total // MB) if load.total else ""
    words = say("loading", state.language, model=state.request.model)
    bar = el("progress", max=1, value=round(load.done / load.total, 3) if load.total else 0, aria_label=words)
    back = state.last_model and button(say("loading.back", state.language), {"do": "model", "value": state.last_model})
    return layout(
        host, state, {}, [el(".job#loading", el("span", words), bar, el("span.muted", sizes), back)], None, []
    )


def layout(host: Host, state: PageState, trained: dict[str, str], results: list, side: Node | None, main: list) -> Node:
    error = state.error and notice(
        state.error,
        "error",
        button("×", {"do": "set", "values": {}}, ".quiet", aria_label=say("dismiss", state.language)),
    )
    top = el("section.card#input", model_picker(host, state, trained), sentences(state), *results)
    return el(
        ".explorer", header(host, state), el("#problem", error), lesson(host, state), top, side, el("#main", main)
    )


def tab_bar(scene: Scene) -> Node:
    tabs = [
        button(
            scene.say(f"tab.{name}"),
            setting(tab=name),
            f"#tab-{name}",
            role="tab",
            aria_selected=str(name == scene.view.tab).lower(),
            aria_controls="panel",
        )
        for name in TABS
    ]
    selection = scene.view.tab != "train" and el(
        ".row.selection",
        select(scene.say("layer"), bind("view.layer"), scene.layer, numbers(range(scene.layers)), "#select-layer"),
        select(
            scene.say("head"), bind("view.head"), scene.head, numbers(range(scene.model.config.heads)), "#select-head"
        ),
    )
    return el(".tab-bar", el(".tabs", tabs, role="tablist"), selection)
