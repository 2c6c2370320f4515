"""Which heads carry the difference between two sentences."""

from functools import partial

from encoder import analysis, views
from encoder.service.jobs import Job
from encoder.ui.events.controls import Bind, Select
from encoder.ui.panels import jobs
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el, slider, table
from encoder.ui.screen import Screen


def draw(screen: Screen, job: Job) -> list[Node | None]:
    result: analysis.HeadScores = job.result
    kept = max(1, min(screen.view.kept, result.scores.numel()))
    by_head = partial(views.circuit, result, language=screen.language)
    if jobs.is_for_this_model(screen, job):
        parts.colour_map(screen, partial(by_head, kept), jobs.is_current(screen, job))
    size = slider(screen.say("circuit.kept"), Bind(field="view.kept"), kept, 1, result.scores.numel(), "#kept")
    curve = result.curve and parts.chart(
        screen,
        "circuit-curve",
        partial(views.circuit_curve, result.curve, language=screen.language),
        job.started,
        below=size,
    )
    gap = screen.say("circuit.gap", count=result.count, clean=result.clean, corrupt=result.corrupt)
    return [
        el("p#gap", gap.replace("-", "−")),
        el(
            ".grid",
            curve,
            parts.chart(screen, "circuit", by_head, job.started, pick=parts.pick_head(result.scores.shape)),
        ),
        verified(screen, result) if result.exact else None,
    ]


def verified(screen: Screen, result: analysis.HeadScores) -> Node:
    title = screen.say("circuit.verified")
    rows = [
        [
            button(screen.say("name.head", layer=layer, head=head), Select(layer=layer, head=head), ".link"),
            f"{result.scores[layer, head]:.1%}",
            f"{exact:.1%}",
        ]
        for (layer, head), exact in result.exact.items()
    ]
    header = [screen.say(key) for key in ("head", "circuit.estimated", "circuit.exact")]
    return card(
        title, el("p.muted", screen.say("circuit.verified.read")), table(title, header, rows), marks="#verified"
    )
