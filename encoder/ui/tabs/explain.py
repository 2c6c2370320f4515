"""When the answer forms, and which tokens it comes from."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor

from encoder import Trace, analysis, views
from encoder.progress import finish
from encoder.ui import jobs, parts
from encoder.ui.events.jobs import Start
from encoder.ui.protocol import Node
from encoder.ui.screen import Screen
from encoder.ui.tabs import question
from encoder.ui.tree import card, el, notice, strip, table

FLOW_METHODS = ("rollout", "norm", "alti")
ALTI_AT_ONCE = 64  # tokens; on a longer text it takes long enough to be a job


def captures(screen: Screen) -> list[str]:
    return ["layers.*.attention.v", "layers.*.attention.residual"]


def lens(screen: Screen, trace: Trace) -> analysis.Lens:
    asked = screen.question()
    keywords: dict[str, Any] = asked.keywords() | {"position": asked.position}
    return screen.computed(("lens", asked), lambda: analysis.lens(trace, **keywords))


def flow_scores(screen: Screen, trace: Trace) -> dict[str, Tensor]:
    """Those that are quick enough to follow the typing."""
    where = screen.question().without_target().keywords()
    methods = FLOW_METHODS if len(trace.tokens) <= ALTI_AT_ONCE else ("rollout", "norm")

    def read(method: str) -> Tensor:
        flow = screen.computed(method, lambda: finish(analysis.flow_steps(trace, method)))
        return analysis.read_flow(trace, flow, **where)

    return screen.once("flow scores", lambda: {method: read(method) for method in methods})


NUMBERS = (lens, flow_scores)


def draw(screen: Screen, trace: Trace) -> list[Node | None]:
    position = screen.position()
    if position is None or screen.view.metric == "similarity":
        reading = screen.say("reading.whole")
    else:
        reading = screen.say("reading", token=trace.tokens[position], position=position)
    controls = el(".row", question.controls(screen), el("span.muted", reading))
    if hint := question.what_is_missing(screen):
        return [controls, hint]
    return [
        controls,
        parts.attempt(screen, lambda: depths(screen, trace))
        if screen.model.task
        else notice(screen.say("lens.no_head")),
        parts.attempt(screen, lambda: attributions(screen, trace)),
    ]


def depths(screen: Screen, trace: Trace) -> Node:
    result = lens(screen, trace)
    measured = result.metric.describe(screen.language)
    columns: dict[str, list[Any]] = {screen.say("lens.depth"): list(range(len(result.top)))}
    if result.logits.size(-1) > 1:
        columns[screen.say("predictions")] = [
            " · ".join(f"{label} {value:.2f}" for label, value in zip(top.labels[:3], top.values, strict=False))
            for top in result.top
        ]
        columns[screen.say("axis.rank")] = [f"{rank:,}" for rank in result.rank.tolist()]
    kind = screen.view.metric or ("score" if screen.model.gives_score else "probability")
    columns[screen.say(f"metric.{kind}")] = [f"{value:.3f}" for value in result.values.tolist()]
    rows = zip(*columns.values(), strict=True)
    return el(
        ".grid",
        parts.chart(screen, "lens", lambda: views.lens(result, language=screen.language), screen.question()),
        card(screen.say("lens.table"), table(measured, list(columns), rows, marks=".long.words#lens-table")),
    )


@dataclass(frozen=True)
class Shown:
    """One method's part of the card."""

    scores: Tensor | None = None
    tokens: list[str] = field(default_factory=list)  # that they are about
    is_current: bool = True  # only then does it join the chart
    more: list[Node] = field(default_factory=list)


def attributions(screen: Screen, trace: Trace) -> Node:
    methods = {method: Shown(scores, trace.tokens) for method, scores in flow_scores(screen, trace).items()}
    if "alti" not in methods:
        methods["alti"] = from_job(screen, Start(job="alti"))
    job = screen.job("gradients")
    if screen.model.task or screen.question().metric is not None or job:
        methods["integrated_gradients"] = from_job(screen, Start(job="gradients"))
    entries = [
        el(
            f".method#method-{method}",
            el("h3", screen.say(f"method.{method}")),
            el("p.muted", screen.say(f"method.{method}.about")),
            shown.scores is not None and strip(shown.tokens, shown.scores.tolist(), digits=".3f"),
            shown.more,
        )
        for method, shown in methods.items()
    ]
    charted = {method: each.scores for method, each in methods.items() if each.is_current and each.scores is not None}
    explained = job.result.metric if job and "integrated_gradients" in charted else None
    build = partial(views.attribution, trace.tokens, charted, metric=explained, language=screen.language)
    listing = card(screen.say("attributions"), entries, marks="#attributions")
    return el(".stack", listing, parts.chart(screen, "attribution", build))


def from_job(screen: Screen, start: Start) -> Shown:
    job = screen.job(start.job)
    controls = jobs.controls(screen, job, screen.say("compute"), start)
    if job is None or job.active or job.result is None:
        return Shown(more=[controls])
    notes = [jobs.inputs(screen, job)]
    if start.job == "gradients" and job.status == "done":
        notes.append(completeness(screen, job.result))
    is_current = job.status == "done" and jobs.is_current(screen, job)
    scores = job.result.scores if start.job == "gradients" else job.result
    return Shown(scores, job.about.tokens, is_current, [*notes, controls])


def completeness(screen: Screen, gradients: analysis.Gradients) -> Node:
    words = screen.say(
        "completeness",
        total=float(gradients.scores.sum()),
        metric=gradients.metric.describe(screen.language),
        change=gradients.change,
        error=gradients.error,
    )
    return el("p.muted#completeness", words)
