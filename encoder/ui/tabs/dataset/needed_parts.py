"""Which heads can go, which ones make a circuit, and what each layer holds."""

from dataclasses import replace
from functools import partial

from encoder import Probing, analysis, views
from encoder.service.jobs import Job
from encoder.ui.events.controls import Bind, Select
from encoder.ui.events.datasets import ApplyPruning, pruned
from encoder.ui.panels import jobs
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node, Pick
from encoder.ui.rendering.tree import button, card, el, notice, slider, table
from encoder.ui.screen import Screen
from encoder.ui.tabs.dataset import exports


def applied_point(screen: Screen, job: Job) -> int | None:
    """How many heads are gone, if the page stands on a point of the curve. Applying one outdates nothing."""
    now = screen.asked("prune")
    for count in job.result.curve.removed if job.result.curve else ():
        if now == replace(job.about, request=job.about.request.change({"interventions": pruned(job, count)})):
            return count
    return None


def pruning(screen: Screen, job: Job) -> list[Node | None]:
    result: analysis.Importance = job.result
    if not result.count:
        return []
    applied = applied_point(screen, job)
    by_head = partial(views.importance, result, language=screen.language)
    if jobs.is_for_this_model(screen, job):
        parts.colour_map(screen, by_head, applied is not None or jobs.is_current(screen, job))
    curve = None
    if result.curve and result.curve.removed:
        points = [
            button(count, ApplyPruning(count=count), f"#prune-{count}", aria_pressed=count == applied)
            for count in result.curve.removed
        ]
        curve = parts.chart(
            screen,
            "pruning-curve",
            partial(views.pruning_curve, result.curve, language=screen.language),
            job.started,
            pick=Pick(action="prune", rows=1, columns=1, by_points=True),
            below=el(".row", el("span.muted", screen.say("prune.apply")), points),
        )
    return [
        exports.heading(screen, job, still_holds=applied is not None),
        *map(notice, result.notes(screen.language)),
        notice(screen.say("prune.skipped", count=result.skipped)) if result.skipped else None,
        el(
            ".grid",
            curve,
            parts.chart(screen, "importance", by_head, job.started, pick=parts.pick_head(result.scores.shape)),
        ),
    ]


def circuit(screen: Screen, job: Job) -> list[Node | None]:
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
        exports.heading(screen, job),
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


def probing(screen: Screen, job: Job) -> list[Node | None]:
    result: Probing = job.result
    if not result.accuracy:
        return []
    sampled = result.used < result.count
    return [
        exports.heading(screen, job),
        *map(notice, result.notes(screen.language)),
        notice(screen.say("probe.sampled", used=result.used, count=result.count)) if sampled else None,
        parts.chart(screen, "probing", lambda: views.probing(result, language=screen.language), job.started),
    ]
