"""The model picker, the sentences, their tokens, and hints about them."""

from encoder import Trace
from encoder.catalogue import say
from encoder.service.host import Host
from encoder.service.models import BERT, CHINESE_BERT
from encoder.service.state import TRAINED
from encoder.ui.lessons import EXAMPLES
from encoder.ui.screen import PageState, Screen
from encoder.ui.tabs import train
from encoder.ui.tree import Node, bind, button, el, field, notice, select, setting


def trained_names(screen: Screen) -> dict[str, str]:
    runs = screen.host.runs(screen.visitor)
    finished = {
        name: title for name, title in train.titles(screen, runs).items() if not runs[name].active and runs[name].result
    }
    return {
        name: f"{screen.say('model.uploaded')} {name.removeprefix(TRAINED)}"
        for name in screen.host.opened(screen.visitor)
    } | finished


def model_picker(host: Host, state: PageState, trained: dict[str, str]) -> Node:
    language = state.language
    chosen = state.request.model
    options = {
        name: say("model.tutorial", language) if name == "tutorial" else name for name in host.models.offered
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
    language = state.language
    request = state.request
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
                    "view.other": "",
                },
            },
            ".example",
            title=f"{example.text} {example.pair}",
        )
        for example in EXAMPLES
    ]
    return el("", el(".pair", boxes), el(".row#examples", el("span.muted", say("examples", language)), examples))


def token_chips(screen: Screen, trace: Trace) -> list[Node]:
    chosen = screen.token(trace)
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


def offer(screen: Screen, model: str) -> Node | None:
    if model not in screen.host.models.offered or model == screen.request.model:
        return None
    return button(
        screen.say("model.load_named", model=model.split("/")[-1]), {"do": "model", "value": model}, ".primary"
    )


def model_notice(screen: Screen) -> Node | None:
    if screen.request.model == "tutorial" and screen.view.tab != "train":
        return notice(screen.say("untrained"), "info", offer(screen, BERT))
    return notice(screen.say("unused_head", head=screen.model.unused_head)) if screen.model.unused_head else None


def unknown_hint(screen: Screen, trace: Trace) -> Node | None:
    unknown = [trace.tokens[position] for position in trace.text.positions("unknown")]
    if not unknown:
        return None
    chinese = any("一" <= character <= "鿿" for label in unknown for character in label)
    better = CHINESE_BERT if chinese and screen.request.model != CHINESE_BERT else "FacebookAI/xlm-roberta-base"
    return notice(screen.say("unknown", count=len(unknown), model=better.split("/")[-1]), "info", offer(screen, better))
