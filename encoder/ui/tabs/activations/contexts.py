"""What a token's vector, a neuron or a dimension is like: the words of an indexed text, each in its sentence."""

from contextlib import suppress
from functools import partial
from typing import Any

from encoder import InputError, Trace
from encoder.studies.corpus.contexts import Match
from encoder.ui import sources
from encoder.ui.events.controls import Bind, SetNumber, set_view
from encoder.ui.events.jobs import Start
from encoder.ui.panels import jobs
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, checkbox, el, select
from encoder.ui.screen import Screen
from encoder.ui.tabs.activations import outliers, values

COUNT = 8
AROUND = 60  # characters that are shown on each side of a word


def prepare(screen: Screen) -> None:
    """The short text needs no job: it takes about as long as one paragraph."""
    if screen.view.contexts_in == "senses" and not screen.host.indexes.finished(key := sources.index_key(screen)):
        steps = screen.host.indexes.steps(screen.model, key, *sources.indexed_text(screen))
        take_step = partial(screen.host.compute_thread.call, partial(next, steps, None), visitor=screen.visitor)
        with suppress(InputError):  # the card then offers the job, which says why
            while take_step():
                pass


def question(screen: Screen, trace: Trace) -> tuple[str, dict[str, Any]]:
    """The method of `Contexts` that the card shows, and its keywords."""
    view, depth = screen.view, values.shown_depth(screen)
    if view.contexts_of == "neuron":
        return "of_neuron", {"layer": screen.layer, "neuron": values.chosen_neuron(screen, trace)}
    if view.contexts_of == "dimension":
        return "of_dimension", {"depth": depth, "dimension": outliers.chosen(screen, trace), "lowest": view.lowest}
    return "nearest", {"token": screen.token, "depth": depth, "other_words": view.other_words}


def matches(screen: Screen, trace: Trace) -> list[Match] | None:
    """None until the text has been indexed."""

    def look_up() -> list[Match] | None:
        if (index := screen.host.indexes.finished(sources.index_key(screen))) is None:
            return None
        method, keywords = question(screen, trace)
        return getattr(index, method)(*[trace] * (method == "nearest"), count=COUNT, **keywords)

    if trace.picture:
        return None
    screen.job(sources.CONTEXTS)  # noted first, or a job that ends meanwhile would be drawn done without its index
    return screen.once("contexts", look_up)


def draw(screen: Screen, trace: Trace) -> Node:
    view = screen.view
    kinds = [
        button(
            screen.say(f"contexts.of.{kind}"),
            set_view(contexts_of=kind),
            f"#contexts-of-{kind}",
            aria_pressed=kind == view.contexts_of,
        )
        for kind in ("token", "neuron", "dimension")
    ]
    texts = {name: screen.say(f"contexts.in.{name}") for name in ("built_in", "senses", "table")}
    method, keywords = question(screen, trace)
    title = screen.say(f"contexts.{method}", **keywords | {"token": trace.tokens[screen.token]})
    return el(
        "section.card#contexts",
        el("h2", title),
        el(".row.asked", el(".segments", kinds), choices(screen, trace)),
        parts.attempt(screen, lambda: found(screen, trace)),
        select(screen.say("contexts.in"), Bind(field="view.contexts_in"), view.contexts_in, texts, "#contexts-in"),
    )


def choices(screen: Screen, trace: Trace) -> list[Node]:
    view, config = screen.view, screen.model.config
    if view.contexts_of == "neuron":
        event = SetNumber(field="view.neuron", label=screen.say("neuron"), low=0, high=config.d_ff - 1)
        return [parts.number(screen, event, values.chosen_neuron(screen, trace), "#contexts-neuron")]
    if view.contexts_of == "dimension":
        lowest = checkbox(screen.say("contexts.lowest"), Bind(field="view.lowest"), view.lowest, "#lowest")
        return [outliers.box(screen, trace, "#contexts-dimension"), lowest]
    return [
        checkbox(screen.say("contexts.other_words"), Bind(field="view.other_words"), view.other_words, "#other-words")
    ]


def found(screen: Screen, trace: Trace) -> Node:
    if (listed := matches(screen, trace)) is None:
        job = screen.job(sources.CONTEXTS)
        is_for_this = job and job.last_attempt.about == sources.index_key(screen)
        controls = jobs.controls(
            screen, job if is_for_this else None, screen.say("contexts.start"), Start(job="contexts")
        )
        return el(
            ".stack.tight.unindexed", el("p.muted", screen.say(f"contexts.about.{screen.view.contexts_in}")), controls
        )
    read = screen.say(f"contexts.read.{screen.view.contexts_of}" if listed else "contexts.none")
    return el(".stack.tight", el("ol#matches", list(map(in_context, listed))), el("p.muted", read))


def in_context(match: Match) -> Node:
    start, end = match.span
    before, after = match.text[:start], match.text[end:]
    before = before if len(before) <= AROUND else f"…{before[-AROUND:]}"
    after = after if len(after) <= AROUND else f"{after[:AROUND]}…"
    return el(
        "li", el("span", before, el("strong", match.word), after, dir="auto"), el("small", f"{match.similarity:.2f}")
    )
