"""Change the computation, and see what that does."""

from encoder import views
from encoder.analysis.experiments import check_same_length
from encoder.runs.interventions import KnockOut
from encoder.runs.trace import Trace
from encoder.service.jobs import Job
from encoder.ui import outcome
from encoder.ui.scene import Scene
from encoder.ui.tabs import compare
from encoder.ui.tabs.explain import target_control
from encoder.ui.tree import Node, bind, button, card, el, field, notice, number, select, setting, strip


def draw(scene: Scene, trace: Trace) -> list[Node]:
    tools = {"paint": paint, "knock_out": knock_out, "sweep": sweep, "patch": patch, "compare": compare.draw}
    chosen = scene.view.experiment
    switch = [
        button(
            scene.say(f"experiment.{name}"),
            setting(experiment=name),
            f"#tool-{name}",
            aria_pressed=str(name == chosen).lower(),
        )
        for name in tools
    ]
    history = [button(scene.say(name), {"do": name}, f"#{name}") for name in ("undo", "redo")]
    reset = button(scene.say("reset"), {"do": "set", "values": {"request.interventions": [], "dropped": ""}}, "#reset")
    hint = not scene.request.interventions and el("p.muted", scene.say("effect.none"))
    effect = card(scene.say("effect"), el(".row", history, reset), hint, outcome.draw(scene, trace), marks="#effect")
    controls, charts = tools[chosen](scene, trace)
    return [
        el(".segments", switch),
        el("p.muted", scene.say(f"experiment.{chosen}.about")),
        el(".row", controls),
        el(".grid", charts or [None], effect),
    ]


def paint(scene: Scene, trace: Trace) -> tuple[list, list]:
    view, layer, head = scene.view, scene.layer, scene.head
    scopes = {name: scene.say(f"where.{name}", layer=layer, head=head) for name in ("all", "layer", "head")}
    brushes = {name: scene.say(f"brush.{name}") for name in ("cells", "token")}
    event = {
        "do": "paint",
        "layer": None if view.scope == "all" else layer,
        "head": head if view.scope == "head" else None,
    }
    pick = {"event": event, "size": [len(trace.text)] * 2, "at": None, "paint": True}
    controls = [
        select(scene.say("brush"), bind("view.brush"), view.brush, brushes, "#brush"),
        select(scene.say("scope"), bind("view.scope"), view.scope, scopes, "#scope"),
    ]
    return controls, [
        scene.chart(
            "painter",
            lambda: views.head(trace, layer, head, language=scene.language),
            (layer, head),
            ".square",
            pick=pick,
        )
    ]


def head_picker(scene: Scene, shape: tuple[int, ...] | None = None) -> dict:
    """A click knocks a head out, or puts it back. Those that are out are crossed."""
    out = [
        [item.index, item.layer]
        for item in scene.request.interventions
        if isinstance(item, KnockOut) and item.part == "head"
    ]
    return scene.pick_head("knock_out_head", shape) | {"crossed": out}


def knock_out(scene: Scene, trace: Trace) -> tuple[list, list]:
    layer, last = scene.layer, scene.model.config.d_ff - 1
    neuron = min(scene.view.neuron or 0, last)
    controls = [
        select(
            scene.say("fill"),
            bind("view.fill"),
            scene.view.fill,
            {name: scene.say(f"fill.{name}") for name in ("zero", "mean")},
            "#fill",
        ),
        *(
            button(
                scene.say(f"knock.{part}", layer=layer),
                {"do": "knock_out", "part": part, "layer": layer},
                f"#knock-{part}",
            )
            for part in ("attention", "feed_forward")
        ),
        number(scene.say("neuron"), bind("view.neuron"), neuron, 0, last, "#neuron"),
        button(
            scene.say("knock.neuron", index=neuron),
            {"do": "knock_out", "part": "neuron", "layer": layer, "index": neuron},
            "#knock-neuron",
        ),
    ]
    return controls, [
        scene.chart(
            "overview",
            lambda: views.overview(trace, language=scene.language),
            (False, True, False),
            ".square",
            pick=head_picker(scene),
        )
    ]


def same_text(scene: Scene, slot: str, *arguments: object) -> tuple[Job | None, Node | None]:
    """A result outlives a change of interventions, since acting on it is such a change. It then says so."""
    job = scene.job(slot)
    if job and job is scene.current_job(slot, *arguments):
        return job, None
    if job and (job.about[0].change({"interventions": []}), *job.about[1:]) == (
        scene.request.change({"interventions": []}),
        *arguments,
    ):
        return job, el("span.muted", scene.say("job.outdated"))
    return None, None


def sweep(scene: Scene, trace: Trace) -> tuple[list, list]:
    position = scene.position(trace)
    job, outdated = same_text(scene, "sweep", scene.view.target.strip() or None, position)
    start = scene.job_controls(job, scene.say("sweep.start"), {"do": "sweep", "position": position}, "sweep-job")
    controls = [target_control(scene), start, outdated]
    if not job or not job.result:
        return controls, []
    scores, label = job.result
    return controls, [
        scene.chart(
            "sweep",
            lambda: views.sweep(scores, label, language=scene.language),
            None,
            ".square",
            pick=head_picker(scene, scores.shape),
        )
    ]


def patch(scene: Scene, trace: Trace) -> tuple[list, list]:
    source, position = scene.view.source, scene.position(trace)
    box = el(
        "input#source-sentence",
        type="text",
        dir="auto",
        live=True,
        on=bind("view.source"),
        value=source,
        placeholder="The capital of Italy is [MASK].",
    )
    controls: list = [field(scene.say("patch.source"), box, ".grow")]
    if not source.strip():
        return controls, []

    def mismatch() -> Node | None:
        other = scene.host.trace(scene.model, scene.request.change({"text": source, "interventions": []}))
        if refusal := scene.attempt(lambda: check_same_length(other, trace)):
            rows = [
                strip(
                    one.tokens,
                    [float(two.tokens[at : at + 1] != [token]) for at, token in enumerate(one.tokens)],
                    digits="",
                )
                for one, two in ((other, trace), (trace, other))
            ]
            return card(scene.say("patch.differ"), refusal, rows, marks="#mismatch")
        return None

    if problem := scene.attempt(mismatch):
        return controls, [problem]
    job, outdated = same_text(scene, "patch", source, position)
    controls += [
        scene.job_controls(job, scene.say("patch.start"), {"do": "patch", "position": position}, "patch-job"),
        outdated,
    ]
    if not job or not job.result:
        return controls, []
    result = job.result
    by_token, by_head = views.patching(result, language=scene.language)
    first, second = result.answers or ("", "")
    measure = scene.say(
        "patch.answers" if result.answers else "patch.output", first=first, second=second, difference=result.difference
    )
    charts = [
        scene.chart("patch-tokens", lambda: by_token, None, ".square"),
        scene.chart("patch-heads", lambda: by_head, None, ".square", pick=scene.pick_head()),
    ]
    return [*controls, notice(measure)], charts
