"""A pinned run, A, against the current one, B."""

from functools import partial

from encoder import InputError, Trace, analysis, views
from encoder.service.concepts import fit_with_concepts
from encoder.service.models import Loading
from encoder.service.runnable import Runnable
from encoder.ui.events.controls import Pin, Select, Set
from encoder.ui.examples import embeds_sentences
from encoder.ui.panels import outcome
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el, notice, table
from encoder.ui.screen import POLL_SECONDS, Screen


def comparison(screen: Screen, a: Trace, b: Trace) -> analysis.Comparison:
    return screen.computed(("compare", screen.state.pinned), lambda: analysis.compare(a, b))


def compute(screen: Screen, b: Trace) -> None:
    if isinstance(screen.pinned, Runnable):
        comparison(screen, screen.trace(run=screen.pinned), b)


def draw(screen: Screen, b: Trace) -> tuple[list, list]:
    request = screen.state.pinned
    pinned = screen.pinned
    controls = [
        button(screen.say("compare.pin"), Pin(), ".primary#pin"),
        request and button(screen.say("compare.unpin"), Set(values={"pinned": None})),
    ]
    if request is None or pinned is None:
        return controls, []
    if isinstance(pinned, Loading):
        screen.poll = POLL_SECONDS
        return controls, [notice(screen.say("loading", model=request.model))]
    if isinstance(pinned, InputError):
        return controls, [notice(screen.state.explain(pinned), "error")]
    shown = parts.attempt(screen, lambda: results(screen, screen.trace(run=pinned), b))
    return controls, shown if isinstance(shown, list) else [shown]


def pinned_similarity(screen: Screen, a: Trace) -> tuple[str, float] | None:
    """Run A's second sentence, where that is encoded alone, and how alike the two are."""
    pinned, request = screen.pinned, screen.state.pinned
    if not (isinstance(pinned, Runnable) and request and request.pair.strip() and embeds_sentences(pinned.model)):
        return None
    roles = pinned.model.ranking_prompts
    prompts = dict(zip(roles, reversed(roles), strict=True)) if all(roles) else {}  # the second has the other role
    own = {"text": request.pair, "pair": "", "prompt": prompts.get(request.prompt or "", request.prompt)}
    second = request.change(own | {"interventions": request.interventions_on_other})
    other = screen.trace(run=fit_with_concepts(screen.host, screen.visitor, pinned.model, second))
    value = screen.once("pinned similarity", lambda: float(a.batch_output.similarity(other.batch_output.embedding())))
    return request.pair, value


def summary(screen: Screen, name: str, trace: Trace, likeness: tuple[str, float] | None) -> Node:
    text = f"{trace.basis.text} {trace.basis.pair or ''}"
    answer = outcome.answers(screen, trace, "predictions")
    if likeness:
        answer = el(
            f"p#similarity-{name}",
            screen.say("compare.similarity", text=likeness[0]),
            " ",
            el("b", f"{likeness[1]:.4f}"),
        )
    seen = trace.picture and el("img.thumbnail", src=views.pictures.data_address(trace.picture.image), alt=text)
    return card(name, seen or el("p", text, dir="auto"), el("p.muted", trace.basis.describe(screen.language)), answer)


def results(screen: Screen, a: Trace, b: Trace) -> list[Node | bool]:
    language = screen.language
    layer = min(screen.layer, a.layers - 1)
    now = (screen.other.request.text, outcome.alikeness(screen, b) or 0.0) if screen.other else None
    shown: list[Node | bool] = [summary(screen, "A", a, pinned_similarity(screen, a)), summary(screen, "B", b, now)]
    bases = {"run-a": a.basis.describe(language), "run-b": b.basis.describe(language)}
    both = f"A: {bases['run-a']} B: {bases['run-b']}"
    try:
        result = comparison(screen, a, b)
    except InputError as error:
        return [
            *shown,
            el(".wide#incomparable", notice(error.message(language))),
            *(
                parts.chart(
                    screen,
                    name,
                    partial(views.head, run, layer, min(screen.head, run.heads - 1), top=1, language=language),
                    None,
                    ".square",
                    basis=bases[name],
                )
                for name, run in (("run-a", a), ("run-b", b))
            ),
        ]
    notes = {"words": result.by_words, "layers": a.layers != b.layers, "models": a.model_name != b.model_name}
    with views.without_validation():
        first, second, difference, changes = views.comparison(result, layer, screen.head, language=language)
    parts.colour_map(screen, lambda: changes)
    rows = [
        [
            button(screen.say("name.head", layer=row, head=column), Select(layer=row, head=column), ".link"),
            f"{change:.4f}",
        ]
        for row, column, change in result.ranking()
    ]
    return [
        *shown,
        el(".wide", [notice(screen.say(f"compare.{name}")) for name, holds in notes.items() if holds]),
        parts.chart(screen, "run-a", lambda: first, None, ".square", basis=bases["run-a"]),
        parts.chart(screen, "run-b", lambda: second, None, ".square"),
        parts.chart(screen, "difference", lambda: difference, None, ".square", basis=both),
        parts.chart(
            screen, "changes", lambda: changes, None, ".square", pick=parts.pick_head(result.change.shape), basis=both
        ),
        card(
            screen.say("compare.ranking"),
            table(
                screen.say("compare.ranking"),
                [screen.say("head"), screen.say("compare.moved")],
                rows,
                marks=".long#changed-heads",
            ),
        ),
    ]
