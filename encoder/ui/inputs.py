"""The model picker, the sentences, their tokens, and hints about them."""

from encoder.catalogue import say
from encoder.runs.trace import Trace
from encoder.service.host import TRAINED, Host
from encoder.service.models import BERT, CHINESE_BERT
from encoder.ui.lessons import EXAMPLES
from encoder.ui.scene import PageState, Scene
from encoder.ui.tabs import train
from encoder.ui.tree import Node, bind, button, el, field, notice, select, setting


def trained_names(scene: Scene) -> dict[str, str]:
    runs = scene.host.runs(scene.visitor)
    finished = {
        name: title for name, title in train.titles(scene, runs).items() if not runs[name].active and runs[name].result
    }
    return {
        name: f"{scene.say('model.uploaded')} {name.removeprefix(TRAINED)}" for name in scene.host.opened(scene.visitor)
    } | finished


def model_picker(host: Host, state: PageState, trained: dict[str, str]) -> Node:
    language, chosen = state.language, state.request.model
    options = {
        name: say("model.tutorial", language) if name == "tutorial" else name for name in host.shelf.offered
    } | trained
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
