"""Change the computation, and see what that does."""

from encoder import KnockOut, Trace, analysis, views
from encoder.service.jobs import Job
from encoder.service.runnable import fit
from encoder.ui import outcome
from encoder.ui.screen import Screen
from encoder.ui.tabs import compare, question
from encoder.ui.tree import Node, bind, button, card, el, field, notice, number, select, setting, strip


def tiles(screen: Screen, trace: Trace) -> analysis.HeadTiles:
    return screen.computed(("tiles", False, True, False), lambda: analysis.head_tiles(trace))


def head_map(screen: Screen, trace: Trace) -> analysis.AttentionMap:
    return screen.once("head", lambda: analysis.attention_map(trace, screen.layer, screen.head))


def source_trace(screen: Screen, trace: Trace) -> Trace:
    """The patching source. Its painted cells are left out, since it may be too short for them."""
    request = screen.request.change({"text": screen.view.source, "interventions": []})
    return screen.once("source", lambda: screen.trace(run=fit(screen.model, request)))


def open_tools_numbers(screen: Screen, trace: Trace) -> None:
    needs = {"paint": head_map, "knock_out": tiles, "patch": source_trace, "compare": compare.compute}
    if screen.view.experiment in needs:
        needs[screen.view.experiment](screen, trace)


NUMBERS = (open_tools_numbers,)


def draw(screen: Screen, trace: Trace) -> list[Node]:
    tools = {"paint": paint, "knock_out": knock_out, "sweep": sweep, "patch": patch, "compare": compare.draw}
    chosen = screen.view.experiment
    switch = [
        button(
            screen.say(f"experiment.{name}"),
            setting(experiment=name),
            f"#tool-{name}",
            aria_pressed=str(name == chosen).lower(),
        )
        for name in tools
    ]
    history = [button(screen.say(name), {"do": name}, f"#{name}") for name in ("undo", "redo")]
    reset = button(screen.say("reset"), {"do": "set", "values": {"request.interventions": [], "dropped": ""}}, "#reset")
    hint = not screen.request.interventions and el("p.muted", screen.say("effect.none"))
    effect = card(screen.say("effect"), el(".row", history, reset), hint, outcome.draw(screen, trace), marks="#effect")
    controls, charts = tools[chosen](screen, trace)
    return [
        el(".segments", switch),
        el("p.muted", screen.say(f"experiment.{chosen}.about")),
        el(".row", controls),
        el(".grid", charts or [None], effect),
    ]


def paint(screen: Screen, trace: Trace) -> tuple[list, list]:
    view = screen.view
    layer = screen.layer
    head = screen.head
    scopes = {name: screen.say(f"where.{name}", layer=layer, head=head) for name in ("all", "layer", "head")}
    brushes = {name: screen.say(f"brush.{name}") for name in ("cells", "token")}
    event = {
        "do": "paint",
        "layer": None if view.scope == "all" else layer,
        "head": head if view.scope == "head" else None,
    }
    pick = {"event": event, "size": [len(trace.tokens), len(trace.tokens)], "at": None, "paint": True}
    controls = [
        select(screen.say("brush"), bind("view.brush"), view.brush, brushes, "#brush"),
        select(screen.say("scope"), bind("view.scope"), view.scope, scopes, "#scope"),
    ]
    return controls, [
        screen.chart(
            "painter",
            lambda: views.head(trace, layer, head, result=head_map(screen, trace), language=screen.language),
            (layer, head),
            ".square",
            pick=pick,
        )
    ]


def head_picker(screen: Screen, shape: tuple[int, ...] | None = None) -> dict:
    """A click knocks a head out, or puts it back. Those that are out are crossed."""
    out = [
        [item.index, item.layer]
        for item in screen.request.interventions
        if isinstance(item, KnockOut) and item.part == "head"
    ]
    return screen.pick_head("knock_out_head", shape) | {"crossed": out}


def knock_out(screen: Screen, trace: Trace) -> tuple[list, list]:
    layer = screen.layer
    last = screen.model.config.d_ff - 1
    neuron = min(screen.view.neuron or 0, last)
    controls = [
        select(
            screen.say("fill"),
            bind("view.fill"),
            screen.view.fill,
            {name: screen.say(f"fill.{name}") for name in ("zero", "mean")},
            "#fill",
        ),
        *(
            button(
                screen.say(f"knock.{part}", layer=layer),
                {"do": "knock_out", "part": part, "layer": layer},
                f"#knock-{part}",
            )
            for part in ("attention", "feed_forward")
        ),
        number(screen.say("neuron"), bind("view.neuron"), neuron, 0, last, "#neuron"),
        button(
            screen.say("knock.neuron", index=neuron),
            {"do": "knock_out", "part": "neuron", "layer": layer, "index": neuron},
            "#knock-neuron",
        ),
    ]
    return controls, [
        screen.chart(
            "overview",
            lambda: views.overview(trace, result=tiles(screen, trace), language=screen.language),
            (False, True, False),
            ".square",
            pick=head_picker(screen),
        )
    ]


def same_text(screen: Screen, slot: str, *arguments: object) -> tuple[Job | None, Node | None]:
    """A result outlives a change of interventions, since acting on it is such a change. It then says so."""
    job = screen.job(slot)
    if job and job is screen.current_job(slot, *arguments):
        return job, None
    if job and (job.about[0].change({"interventions": []}), *job.about[1:]) == (
        screen.request.change({"interventions": []}),
        *arguments,
    ):
        return job, el("span.muted", screen.say("job.outdated"))
    return None, None


def sweep(screen: Screen, trace: Trace) -> tuple[list, list]:
    controls: list = question.controls(screen)
    if hint := question.what_is_missing(screen):
        return controls, [hint]
    asked = screen.question(trace)
    job, outdated = same_text(screen, "sweep", asked)
    start = {"do": "sweep", "position": asked.position}
    controls += [screen.job_controls(job, screen.say("sweep.start"), start, "sweep-job"), outdated]
    if not job or not job.result:
        return controls, []
    result = job.result
    chart = screen.chart(
        "sweep",
        lambda: views.sweep(result.scores, metric=result.metric, language=screen.language),
        marks=".square",
        pick=head_picker(screen, result.scores.shape),
    )
    return controls, [chart]


def patch(screen: Screen, trace: Trace) -> tuple[list, list]:
    source = screen.view.source
    box = el(
        "input#source-sentence",
        type="text",
        dir="auto",
        live=True,
        on=bind("view.source"),
        value=source,
        placeholder="The capital of Italy is [MASK].",
    )
    controls: list = [field(screen.say("patch.source"), box, ".grow"), *question.controls(screen, patching=True)]
    if not source.strip():
        return controls, []
    if problem := question.what_is_missing(screen) or screen.attempt(lambda: length_mismatch(screen, trace)):
        return controls, [problem]
    asked = screen.question(trace).without_target()
    job, outdated = same_text(screen, "patch", source, asked)
    start = {"do": "patch", "position": asked.position}
    controls += [screen.job_controls(job, screen.say("patch.start"), start, "patch-job"), outdated]
    if not job or not job.result:
        return controls, []
    result = job.result
    by_token, by_head = views.patching(result, language=screen.language)
    if result.metric:
        measured = screen.say(
            "patch.measured", metric=result.metric.describe(screen.language), difference=result.difference
        )
    else:
        measured = screen.say("patch.output")
    charts = [
        screen.chart("patch-tokens", lambda: by_token, None, ".square"),
        screen.chart("patch-heads", lambda: by_head, None, ".square", pick=screen.pick_head()),
    ]
    return [*controls, notice(measured)], charts


def length_mismatch(screen: Screen, destination: Trace) -> Node | None:
    """The two sentences one above the other, if their lengths differ."""
    source = source_trace(screen, destination)
    if source.text.unpadded_length == destination.text.unpadded_length:
        return None

    def differing(one: Trace, other: Trace) -> Node:
        marks = [float(other.tokens[at : at + 1] != [token]) for at, token in enumerate(one.tokens)]
        return strip(one.tokens, marks, digits="")

    refusal = screen.attempt(lambda: analysis.patch_steps(source, destination))  # which says where they part
    rows = [differing(source, destination), differing(destination, source)]
    return card(screen.say("patch.differ"), refusal, rows, marks="#mismatch")
