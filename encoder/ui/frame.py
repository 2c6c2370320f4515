"""The page around the tabs: the header, the inputs, and what holds for every tab."""

from types import ModuleType

from encoder.catalogue import say
from encoder.errors import InputError, refuse
from encoder.limits import MB
from encoder.service import links
from encoder.service.host import TRAINED, Host
from encoder.service.models import BERT, CHINESE_BERT, Loading
from encoder.service.script import python_script
from encoder.service.state import Shared
from encoder.service.worker import contained
from encoder.trace import Trace
from encoder.ui import outcome, sidebar
from encoder.ui.lessons import EXAMPLES, LESSONS, lessons_for
from encoder.ui.scene import PageState, Scene
from encoder.ui.tabs import activations, attention, corpus, experiment, explain, inside, train
from encoder.ui.tree import Node, bind, button, el, field, notice, numbers, select, setting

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
    above = (
        trace
        and scene.view.tab not in ("experiment", *WITHOUT_SENTENCE)
        and scene.attempt(lambda: outcome.draw(scene, trace))
    )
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


def header(host: Host, state: PageState) -> Node:
    language = state.language
    titles = {
        name: f"{n}. {say(f'lesson.{name}', language)}" for n, name in enumerate(lessons_for(host.shelf.offered), 1)
    }
    other = "zh" if language == "en" else "en"
    return el(
        "header",
        el(".brand", el("h1", "Encoder Explorer"), el("p", say("tagline", language))),
        select(
            say("lessons", language),
            {"do": "lesson"},
            state.view.lesson if state.view.lesson in titles else "",
            {"": say("lessons.choose", language)} | titles,
            "#lessons",
        ),
        button(say("language", other), {"do": "bind", "field": "language", "value": other}, "#language", lang=other),
        button("◐", {"do": "theme"}, "#theme", aria_label=say("theme", language)),
    )


def lesson(host: Host, state: PageState) -> Node | None:
    name, language = state.view.lesson, state.language
    if name not in LESSONS:
        return None
    offered = lessons_for(host.shelf.offered)
    following = offered[offered.index(name) + 1 :] if name in offered else []
    return el(
        "section.card#lesson",
        el("h2", say(f"lesson.{name}", language)),
        el("p", say(f"lesson.{name}.text", language)),
        el(
            ".row",
            button(say("lessons.next", language), {"do": "lesson", "value": following[0]}, ".primary")
            if following
            else None,
            button(say("lessons.close", language), {"do": "lesson", "value": ""}),
        ),
    )


def trained_names(scene: Scene) -> dict[str, str]:
    runs = scene.host.runs(scene.visitor)
    return {
        name: title for name, title in train.titles(scene, runs).items() if not runs[name].active and runs[name].result
    }


def model_picker(host: Host, state: PageState, trained: dict[str, str]) -> Node:
    language, chosen = state.language, state.request.model
    options = {
        name: say("model.tutorial", language) if name == "tutorial" else name for name in host.shelf.offered
    } | trained
    if chosen.startswith(TRAINED):
        options.setdefault(chosen, say("model.uploaded", language))
    by_id = el(
        "form.inline",
        field(
            say("model.other", language),
            el("input#hub-id", type="text", placeholder="google-bert/bert-base-cased", spellcheck="false"),
        ),
        el("button", say("model.load", language), type="submit"),
        on={"do": "model"},
    )
    return el(
        ".pair", select(say("model", language), {"do": "model"}, chosen, options, "#model"), not host.public and by_id
    )


def sentences(state: PageState) -> Node:
    language, request = state.language, state.request
    boxes = [
        el(
            f"#{name}",
            field(
                say(label, language),
                el("textarea", rows=2, dir="auto", on=bind(f"request.{part}"), value=getattr(request, part)),
            ),
        )
        for name, part, label in (("sentence", "text", "sentence"), ("pair", "pair", "pair.optional"))
    ]
    examples = [
        button(
            f"{example.text} + …" if example.pair else example.text,
            {
                "do": "set",
                "values": {
                    "request.text": example.text,
                    "request.pair": example.pair,
                    "view.token": None,
                    "view.key": None,
                    "view.target": "",
                },
            },
            ".example",
            title=f"{example.text} {example.pair}",
        )
        for example in EXAMPLES
    ]
    return el("", el(".pair", boxes), el(".row#examples", el("span.muted", say("examples", language)), examples))


def token_chips(scene: Scene, trace: Trace) -> list[Node]:
    chosen = scene.token(trace)
    return [
        el(
            f"button.token.{token.role}",
            el("span", token.label),
            el("small", token.id),
            type="button",
            on=setting(token=index),
            aria_pressed=str(index == chosen).lower(),
        )
        for index, token in enumerate(trace.text.tokens)
    ]


def offer(scene: Scene, model: str) -> Node | None:
    if model not in scene.host.shelf.offered or model == scene.request.model:
        return None
    return button(
        scene.say("model.load_named", model=model.split("/")[-1]), {"do": "model", "value": model}, ".primary"
    )


def model_notice(scene: Scene) -> Node | None:
    if scene.request.model == "tutorial" and scene.view.tab != "train":
        return notice(scene.say("untrained"), "info", offer(scene, BERT))
    return notice(scene.say("unused_head", head=scene.model.unused_head)) if scene.model.unused_head else None


def unknown_hint(scene: Scene, trace: Trace) -> Node | None:
    unknown = [trace.tokens[position] for position in trace.text.positions("unknown")]
    if not unknown:
        return None
    chinese = any("一" <= character <= "鿿" for label in unknown for character in label)
    better = CHINESE_BERT if chinese and scene.request.model != CHINESE_BERT else "FacebookAI/xlm-roberta-base"
    return notice(scene.say("unknown", count=len(unknown), model=better.split("/")[-1]), "info", offer(scene, better))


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


def take_away(scene: Scene, trace: Trace | None, address: str) -> Node:
    def shown_text() -> Node:
        if scene.state.panel == "link":
            text = f"{address}#{share_fragment(scene)}"
        else:
            view = scene.view.change({"layer": scene.layer, "head": scene.head})
            text = python_script(scene.host, scene.request, view, scene.position(trace) if trace else None)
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
