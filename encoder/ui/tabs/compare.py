"""A pinned run, A, against the current one, B."""

from functools import partial

from encoder import views
from encoder.analysis.one_trace.comparison import compare
from encoder.errors import InputError
from encoder.runs.trace import Trace
from encoder.service.models import Loading
from encoder.ui import outcome
from encoder.ui.scene import POLL_SECONDS, Scene
from encoder.ui.tree import Node, button, card, el, notice, setting, table


def draw(scene: Scene, b: Trace) -> tuple[list, list]:
    pinned, model = scene.state.pinned, scene.pinned_model
    controls = [
        button(scene.say("compare.pin"), {"do": "pin"}, ".primary#pin"),
        pinned and button(scene.say("compare.unpin"), {"do": "bind", "field": "pinned", "value": None}),
    ]
    if pinned is None or model is None:
        return controls, []
    if isinstance(model, Loading):
        scene.poll = POLL_SECONDS
        return controls, [notice(scene.say("loading", model=pinned.model))]
    if isinstance(model, InputError):
        return controls, [notice(model.message(scene.language), "error")]
    parts = scene.attempt(lambda: results(scene, scene.host.trace(model, scene.host.runnable(model, pinned)[0]), b))
    return controls, parts if isinstance(parts, list) else [parts]


def summary(scene: Scene, name: str, trace: Trace) -> Node:
    settings = trace.settings
    facts = scene.say(
        "compare.facts",
        model=trace.model_name,
        mask=settings.mask,
        layers=trace.layers,
        count=len(settings.interventions),
    )
    text = f"{settings.text} {settings.pair or ''}"
    return card(name, el("p", text, dir="auto"), el("p.muted", facts), outcome.answers(scene, trace, "predictions", ""))


def results(scene: Scene, a: Trace, b: Trace) -> list[Node | bool]:
    language, layer = scene.language, min(scene.layer, a.layers - 1)
    parts: list[Node | bool] = [summary(scene, "A", a), summary(scene, "B", b)]
    try:
        result = scene.remember(("compare", scene.state.pinned), lambda: compare(a, b))
    except InputError as error:
        return [
            *parts,
            el(".wide#incomparable", notice(error.message(language))),
            *(
                scene.chart(
                    name,
                    partial(views.head, run, layer, min(scene.view.head, run.heads - 1), top=1, language=language),
                    None,
                    ".square",
                )
                for name, run in (("run-a", a), ("run-b", b))
            ),
        ]
    notes = {"words": result.by_words, "layers": a.layers != b.layers, "models": a.model_name != b.model_name}
    first, second, difference, changes = views.comparison(result, layer, scene.head, language=language)
    rows = [
        [
            button(scene.say("name.head", layer=row, head=column), setting(layer=row, head=column), ".link"),
            f"{change:.4f}",
        ]
        for row, column, change in result.ranking()
    ]
    return [
        *parts,
        el(".wide", [notice(scene.say(f"compare.{name}")) for name, holds in notes.items() if holds]),
        scene.chart("run-a", lambda: first, None, ".square"),
        scene.chart("run-b", lambda: second, None, ".square"),
        scene.chart("difference", lambda: difference, None, ".square"),
        scene.chart("changes", lambda: changes, None, ".square", pick=scene.pick_head(shape=result.change.shape)),
        card(
            scene.say("compare.ranking"),
            table(
                scene.say("compare.ranking"),
                [scene.say("head"), scene.say("compare.moved")],
                rows,
                marks=".long#ranking",
            ),
        ),
    ]
