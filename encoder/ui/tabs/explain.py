"""When the answer forms, and which tokens it comes from."""

from functools import partial

from torch import Tensor

from encoder import views
from encoder.analysis.attribution.flow import LAYER_MAPS, NEEDS, flow_steps, read_out
from encoder.analysis.one_trace.lens import lens
from encoder.progress import finish
from encoder.runs.trace import Trace
from encoder.ui.scene import Scene
from encoder.ui.tree import Node, bind, card, el, field, notice, select, strip, table

ALTI_AT_ONCE = 64  # tokens; on a longer text it takes long enough to be a job


def captures(scene: Scene) -> tuple[str, ...]:
    return NEEDS["alti"]


def target_control(scene: Scene) -> Node | None:
    if scene.model.labels:
        options = {"": scene.say("target.own")} | {label: label for label in scene.model.labels}
        return select(scene.say("target"), bind("view.target"), scene.view.target, options, "#target")
    box = el(
        "input#target",
        type="text",
        on=bind("view.target"),
        value=scene.view.target,
        placeholder=scene.say("target.own"),
    )
    return field(scene.say("target"), box) if scene.model.task else None


def draw(scene: Scene, trace: Trace) -> list[Node | None]:
    position = scene.position(trace)
    reading = (
        scene.say("reading.whole")
        if position is None
        else scene.say("reading", token=trace.tokens[position], position=position)
    )
    return [
        el(".row", target_control(scene), el("span.muted", reading)),
        scene.attempt(lambda: depths(scene, trace, position))
        if scene.model.task
        else notice(scene.say("lens.no_head")),
        attributions(scene, trace, position),
    ]


def depths(scene: Scene, trace: Trace, position: int | None) -> Node:
    label = scene.view.target.strip() or None
    result = scene.remember(("lens", label, position), lambda: lens(trace, label, position))
    rows = [
        [
            depth,
            " · ".join(f"{name} {chance:.2f}" for name, chance in zip(top.labels[:3], top.probabilities, strict=False)),
            f"{rank:,}",
            f"{chance:.3f}",
        ]
        for depth, (top, rank, chance) in enumerate(
            zip(result.top, result.rank.tolist(), result.probability.tolist(), strict=True)
        )
    ]
    header = [scene.say(name) for name in ("lens.depth", "predictions", "axis.rank", "axis.probability")]
    return el(
        ".grid",
        scene.chart("lens", lambda: views.lens(result, language=scene.language), (label, position)),
        card(scene.say("lens.table"), table(scene.say("lens.table"), header, rows, marks=".long.words#lens-table")),
    )


def attributions(scene: Scene, trace: Trace, position: int | None) -> Node:
    scores: dict[str, Tensor] = {}
    extras: dict[str, list[Node | None]] = {}
    for method in LAYER_MAPS:
        if method == "alti" and len(trace.text) > ALTI_AT_ONCE:
            job = scene.current_job("alti")
            extras[method] = [scene.job_controls(job, scene.say("compute"), {"do": "alti"}, "alti-job")]
            flow = job.result if job and job.status == "done" else None
        else:
            flow = scene.remember(method, partial(lambda name: finish(flow_steps(trace, name)), method))
        if flow is not None:
            scores[method] = read_out(trace, flow, position or 0)
    if scene.model.task:
        job = scene.current_job("gradients", scene.view.target.strip() or None, position)
        start = {"do": "gradients", "position": position}
        extras["integrated_gradients"] = [scene.job_controls(job, scene.say("compute"), start, "gradients-job")]
        if job and job.status == "done":
            scores["integrated_gradients"] = job.result.scores
            words = scene.say(
                "completeness", total=float(job.result.scores.sum()), change=job.result.change, error=job.result.error
            )
            extras["integrated_gradients"].insert(0, el("p.muted#completeness", words))
    methods = [
        el(
            f".method#method-{method}",
            el("h3", scene.say(f"method.{method}")),
            el("p.muted", scene.say(f"method.{method}.about")),
            method in scores and strip(trace.tokens, scores[method].tolist(), digits=".3f"),
            extras.get(method, []),
        )
        for method in dict.fromkeys([*LAYER_MAPS, *extras])
    ]
    chart = scene.chart("attribution", lambda: views.attribution(trace.tokens, scores, language=scene.language))
    return el(".stack", card(scene.say("attributions"), methods), chart)
