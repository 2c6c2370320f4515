"""A pinned run, A, against the current one, B."""

from functools import partial

from encoder import InputError, Trace, analysis, views
from encoder.service.models import Loading
from encoder.service.runnable import Runnable
from encoder.ui import outcome
from encoder.ui.screen import POLL_SECONDS, Screen
from encoder.ui.tree import Node, button, card, el, notice, setting, table


def comparison(screen: Screen, a: Trace, b: Trace) -> analysis.Comparison:
    return screen.computed(("compare", screen.state.pinned), lambda: analysis.compare(a, b))


def compute(screen: Screen, b: Trace) -> None:
    if isinstance(screen.pinned, Runnable):
        comparison(screen, screen.trace(run=screen.pinned), b)


def draw(screen: Screen, b: Trace) -> tuple[list, list]:
    request = screen.state.pinned
    pinned = screen.pinned
    controls = [
        button(screen.say("compare.pin"), {"do": "pin"}, ".primary#pin"),
        request and button(screen.say("compare.unpin"), {"do": "bind", "field": "pinned", "value": None}),
    ]
    if request is None or pinned is None:
        return controls, []
    if isinstance(pinned, Loading):
        screen.poll = POLL_SECONDS
        return controls, [notice(screen.say("loading", model=request.model))]
    if isinstance(pinned, InputError):
        return controls, [notice(pinned.message(screen.language), "error")]
    parts = screen.attempt(lambda: results(screen, screen.trace(run=pinned), b))
    return controls, parts if isinstance(parts, list) else [parts]


def summary(screen: Screen, name: str, trace: Trace) -> Node:
    settings = trace.settings
    facts = screen.say(
        "compare.facts",
        model=trace.model_name,
        mask=settings.mask,
        layers=trace.layers,
        count=len(settings.interventions),
    )
    text = f"{settings.text} {settings.pair or ''}"
    return card(
        name, el("p", text, dir="auto"), el("p.muted", facts), outcome.answers(screen, trace, "predictions", "")
    )


def results(screen: Screen, a: Trace, b: Trace) -> list[Node | bool]:
    language = screen.language
    layer = min(screen.layer, a.layers - 1)
    parts: list[Node | bool] = [summary(screen, "A", a), summary(screen, "B", b)]
    try:
        result = comparison(screen, a, b)
    except InputError as error:
        return [
            *parts,
            el(".wide#incomparable", notice(error.message(language))),
            *(
                screen.chart(
                    name,
                    partial(views.head, run, layer, min(screen.view.head, run.heads - 1), top=1, language=language),
                    None,
                    ".square",
                )
                for name, run in (("run-a", a), ("run-b", b))
            ),
        ]
    notes = {"words": result.by_words, "layers": a.layers != b.layers, "models": a.model_name != b.model_name}
    first, second, difference, changes = views.comparison(result, layer, screen.head, language=language)
    rows = [
        [
            button(screen.say("name.head", layer=row, head=column), setting(layer=row, head=column), ".link"),
            f"{change:.4f}",
        ]
        for row, column, change in result.ranking()
    ]
    return [
        *parts,
        el(".wide", [notice(screen.say(f"compare.{name}")) for name, holds in notes.items() if holds]),
        screen.chart("run-a", lambda: first, None, ".square"),
        screen.chart("run-b", lambda: second, None, ".square"),
        screen.chart("difference", lambda: difference, None, ".square"),
        screen.chart("changes", lambda: changes, None, ".square", pick=screen.pick_head(shape=result.change.shape)),
        card(
            screen.say("compare.ranking"),
            table(
                screen.say("compare.ranking"),
                [screen.say("head"), screen.say("compare.moved")],
                rows,
                marks=".long#ranking",
            ),
        ),
    ]
