"""Puts the parts of the page together."""

from contextlib import suppress
from types import ModuleType

from encoder import InputError, Trace
from encoder.catalogue import say
from encoder.limits import MB
from encoder.service.host import Host
from encoder.service.models import Loading
from encoder.ui import outcome, sidebar
from encoder.ui.header import header, lesson
from encoder.ui.inputs import model_notice, model_picker, sentences, token_chips, trained_names, unknown_hint
from encoder.ui.screen import PageState, Screen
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


def main_trace(screen: Screen) -> Trace:
    tab = TABS[screen.view.tab]
    return screen.trace(tab.captures(screen) if hasattr(tab, "captures") else ())


def compute(screen: Screen) -> None:
    """All of a reply's arithmetic in one turn at that thread. `draw` then finds each result, or its refusal, ready."""
    try:
        trace = main_trace(screen)
    except InputError:
        return
    for compute_part in (*outcome.NUMBERS, *getattr(TABS[screen.view.tab], "NUMBERS", ())):
        with suppress(InputError):
            compute_part(screen, trace)


def draw(screen: Screen, address: str) -> Node:
    state = screen.state
    tab = TABS[screen.view.tab]
    trace = None
    problem = None
    try:
        trace = main_trace(screen)
    except InputError as error:
        is_empty = error.key == "empty"
        problem = (
            el("p.muted#prompt", screen.say("prompt")) if is_empty else notice(error.message(screen.language), "error")
        )
    body = None
    if screen.view.tab in WITHOUT_SENTENCE:
        body = screen.attempt(lambda: tab.draw(screen))
    elif trace:
        body = screen.attempt(lambda: tab.draw(screen, trace))
    # On the Experiment tab the outcome stands beside the painter, where it cannot push it about.
    above = None
    if trace is None or screen.view.tab == "corpus":
        above = outcome.chips(screen, trace.tokens if trace else [])
    elif screen.view.tab not in ("experiment", "train"):
        above = screen.attempt(lambda: outcome.draw(screen, trace))
    results = [
        el("#tokens", token_chips(screen, trace) if trace else None),
        problem,
        model_notice(screen),
        trace and unknown_hint(screen, trace),
        above,
    ]
    panel = el("#panel", body, role="tabpanel", aria_labelledby=f"tab-{screen.view.tab}")
    main = [tab_bar(screen), panel, take_away(screen, trace, address)]
    return layout(screen.host, state, trained_names(screen), results, sidebar.draw(screen, trace), main)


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


def tab_bar(screen: Screen) -> Node:
    tabs = [
        button(
            screen.say(f"tab.{name}"),
            setting(tab=name),
            f"#tab-{name}",
            role="tab",
            aria_selected=str(name == screen.view.tab).lower(),
            aria_controls="panel",
        )
        for name in TABS
    ]
    selection = screen.view.tab != "train" and el(
        ".row.selection",
        select(screen.say("layer"), bind("view.layer"), screen.layer, numbers(range(screen.layers)), "#select-layer"),
        select(
            screen.say("head"),
            bind("view.head"),
            screen.head,
            numbers(range(screen.model.config.heads)),
            "#select-head",
        ),
    )
    return el(".tab-bar", el(".tabs", tabs, role="tablist"), selection)
