"""From one sentence to many: choose the data, and then a question."""

from typing import get_args

from encoder import InputError
from encoder.service.state import Study
from encoder.ui import dataset_file
from encoder.ui.events.controls import Bind, Set, set_view
from encoder.ui.events.jobs import Start
from encoder.ui.panels import jobs
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, checkbox, el, notice
from encoder.ui.screen import Screen
from encoder.ui.tabs.dataset import evaluation, needed_parts, source, survey

RESULTS = {
    "evaluate": evaluation.draw,
    "prune": needed_parts.pruning,
    "circuit": needed_parts.circuit,
    "probe": needed_parts.probing,
    "corpus": survey.draw,
}


def draw(screen: Screen) -> list[Node | None]:
    study = screen.view.study
    try:
        table = source.preview(screen, dataset_file.preview(screen.host, screen.visitor, screen.state))
    except InputError as error:
        table = notice(screen.state.explain(error), "error")
    questions = [
        button(screen.say(f"study.{name}"), set_view(study=name), f"#study-{name}", aria_pressed=name == study)
        for name in get_args(Study)
    ]
    job = screen.job(study)
    cut = checkbox(screen.say("study.truncate"), Bind(field="source.cut"), screen.state.source.cut, "#truncate")
    controls = el(
        ".row",
        jobs.controls(screen, job, screen.say(f"study.{study}.start"), Start(job=study)),
        study == "evaluate" and evaluation.second_model(screen),
        study not in ("corpus", "circuit") and screen.model.task != "tagger" and cut,
    )
    has_result = job and not job.active and job.result and job.status != "failed"
    return [
        el("section.card#data", source.controls(screen), table),
        el(".segments", questions),
        el("p.muted", screen.say(f"study.{study}.about"), what_does_not_apply(screen)),
        controls,
        el(
            f".stack#{study}-result",
            parts.attempt(screen, lambda: RESULTS[study](screen, job)) if job and has_result else None,
        ),
    ]


def what_does_not_apply(screen: Screen) -> str | None:
    request = screen.request
    is_painted = len(request.interventions) > len(request.interventions.knock_outs)
    return f" {screen.say('study.one_sentence')}" if is_painted or request.pad_to else None


def way_back(screen: Screen) -> Node | None:
    """Above every other tab, once an example has been opened."""
    row = screen.state.listing.opened
    if row is None or screen.view.tab == "corpus":
        return None
    back = button(
        screen.say("listing.back"), set_view(tab="corpus", study="evaluate"), ".link#back", data_reveals=f"row-{row}"
    )
    close = button("×", Set(values={"listing.opened": None}), ".quiet", aria_label=screen.say("dismiss"))
    return el(".notice#way-back", back, el("span", screen.say("listing.opened", row=row)), close)
