"""Which heads the task can do without."""

from dataclasses import replace
from functools import partial

from encoder import analysis, views
from encoder.service.jobs import Job
from encoder.ui.events.datasets import ApplyPruning, pruned
from encoder.ui.panels import jobs
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node, Pick
from encoder.ui.rendering.tree import button, el
from encoder.ui.screen import Screen
from encoder.ui.study_inputs import call_of


def applied_point(screen: Screen, job: Job) -> int | None:
    """How many heads are gone, if the page stands on a point of the curve. Applying one outdates nothing."""
    now = call_of(screen, "prune")
    for count in job.result.curve.removed if job.result.curve else ():
        if now == replace(job.about, request=job.about.request.change({"interventions": pruned(job, count)})):
            return count
    return None


def still_holds(screen: Screen, job: Job) -> bool:
    return applied_point(screen, job) is not None


def draw(screen: Screen, job: Job) -> list[Node | None]:
    result: analysis.Importance = job.result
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
        el(
            ".grid",
            curve,
            parts.chart(screen, "importance", by_head, job.started, pick=parts.pick_head(result.scores.shape)),
        ),
    ]
