"""When the answer forms, and which tokens it comes from."""

from typing import Any

from torch import Tensor

from encoder import Trace, analysis, views
from encoder.progress import finish
from encoder.ui.screen import Screen
from encoder.ui.tabs import question
from encoder.ui.tree import Node, card, el, notice, strip, table

FLOW_METHODS = ("rollout", "norm", "alti")
ALTI_AT_ONCE = 64  # tokens; on a longer text it takes long enough to be a job


def captures(screen: Screen) -> list[str]:
    return ["layers.*.attention.v", "layers.*.attention.residual"]


def lens(screen: Screen, trace: Trace) -> analysis.Lens:
    asked = screen.question(trace)
    keywords: dict[str, Any] = asked.keywords() | {"position": asked.position}
    return screen.computed(("lens", asked), lambda: analysis.lens(trace, **keywords))


def flows(screen: Screen, trace: Trace) -> dict[str, Tensor]:
    """Those that are ready: each token's part in every other, whichever is asked about."""

    def flow(method: str) -> Tensor:
        return screen.computed(method, lambda: finish(analysis.flow_steps(trace, method)))

    found = {method: flow(method) for method in ("rollout", "norm")}
    if len(trace.tokens) <= ALTI_AT_ONCE:
        found["alti"] = flow("alti")
    elif (job := screen.current_job("alti")) and job.status == "done":
        found["alti"] = job.result
    return found


def flow_scores(screen: Screen, trace: Trace) -> dict[str, Tensor]:
    where = screen.question(trace).without_target().keywords()

    def read_each() -> dict[str, Tensor]:
        return {method: analysis.read_flow(trace, flow, **where) for method, flow in flows(screen, trace).items()}

    return screen.once("flow scores", read_each)


NUMBERS = (lens, flow_scores)


def draw(screen: Screen, trace: Trace) -> list[Node | None]:
    position = screen.position(trace)
    if position is None or screen.view.metric == "similarity":
        reading = screen.say("reading.whole")
    else:
        reading = screen.say("reading", token=trace.tokens[position], position=position)
    controls = el(".row", question.controls(screen), el("span.muted", reading))
    if hint := question.what_is_missing(screen):
        return [controls, hint]
    return [
        controls,
        screen.attempt(lambda: depths(screen, trace)) if screen.model.task else notice(screen.say("lens.no_head")),
        screen.attempt(lambda: attributions(screen, trace)),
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
        screen.chart("lens", lambda: views.lens(result, language=screen.language), screen.question(trace)),
        card(screen.say("lens.table"), table(measured, list(columns), rows, marks=".long.words#lens-table")),
    )


def attributions(screen: Screen, trace: Trace) -> Node:
    asked = screen.question(trace)
    scores = dict(flow_scores(screen, trace))
    extras: dict[str, list[Node]] = {method: [] for method in FLOW_METHODS}
    explained = None
    if len(trace.tokens) > ALTI_AT_ONCE:
        job = screen.current_job("alti")
        extras["alti"] = [screen.job_controls(job, screen.say("compute"), {"do": "alti"}, "alti-job")]
    if screen.model.task or asked.metric is not None:
        job = screen.current_job("gradients", asked)
        start = {"do": "gradients", "position": asked.position}
        extras["integrated_gradients"] = [screen.job_controls(job, screen.say("compute"), start, "gradients-job")]
        if job and job.status == "done":
            scores["integrated_gradients"] = job.result.scores
            extras["integrated_gradients"].insert(0, completeness(screen, job.result))
            explained = job.result.metric
    methods = [
        el(
            f".method#method-{method}",
            el("h3", screen.say(f"method.{method}")),
            el("p.muted", screen.say(f"method.{method}.about")),
            method in scores and strip(trace.tokens, scores[method].tolist(), digits=".3f"),
            more,
        )
        for method, more in extras.items()
    ]
    chart = screen.chart(
        "attribution", lambda: views.attribution(trace.tokens, scores, metric=explained, language=screen.language)
    )
    return el(".stack", card(screen.say("attributions"), methods), chart)


def completeness(screen: Screen, gradients: analysis.Gradients) -> Node:
    words = screen.say(
        "completeness",
        total=float(gradients.scores.sum()),
        metric=gradients.metric.describe(screen.language),
        change=gradients.change,
        error=gradients.error,
    )
    return el("p.muted#completeness", words)
