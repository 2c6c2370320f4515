"""From one sentence to many: choose the data, and then a question.

A study's controls and its result's blocks follow from its declaration. Only a study whose result is explored with the
model itself has a panel of its own here, which is drawn below its blocks.
"""

from contextlib import suppress

from encoder import STUDIES, InputError, data
from encoder.analysis.blocks import Card
from encoder.analysis.results import side_by_side
from encoder.service.jobs import Job
from encoder.studies.declaration import table_studies
from encoder.ui import dataset_file, history
from encoder.ui.events.datasets import ChooseQuestion
from encoder.ui.events.jobs import Start
from encoder.ui.panels import jobs
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el, notice
from encoder.ui.screen import Screen
from encoder.ui.study_inputs import call_of
from encoder.ui.tabs.dataset import corpus, result_list, settings, source
from encoder.ui.tabs.dataset.blocks import Drawer

PANELS = {"corpus": corpus.draw}


def draw(screen: Screen) -> list[Node | None]:
    study = STUDIES[screen.view.study]
    found = None
    try:
        table = source.preview(screen, found := dataset_file.preview(screen.host, screen.visitor, screen.state))
        screen.studies[study.name] = call_of(screen, study.name)  # until there is a result, the script gets one
    except InputError as error:
        table = notice(screen.state.explain(error), "error" if screen.state.table else "info")
    start = jobs.controls(
        screen, screen.job(study.name), screen.say(f"study.{study.name}.start"), Start(job=study.name)
    )
    shown, results = finished_result(screen), history.results(screen)
    is_listed = [each.id for each in results] not in ([], [shown and shown.id])  # one result needs no list
    return [
        el("section.card#data", source.controls(screen), table),
        el("#studies", [questions(screen, about, dataset_preview(screen)) for about in ("data", "parts")]),
        el("p.muted", screen.say(f"study.{study.name}.about"), what_does_not_apply(screen)),
        el(".row#asking", start, settings.own_controls(screen, study, found), settings.shared_controls(screen, study)),
        parts.attempt(screen, lambda: result_list.draw(screen, results, shown)) if is_listed else None,
        el(f".stack#{study.name}-result", shown and parts.attempt(screen, lambda: result(screen, shown, is_listed))),
    ]


def dataset_preview(screen: Screen) -> data.Preview | None:
    """The other questions are about the dataset, also while a training table stands in its place."""
    state = screen.state
    with suppress(InputError):
        if state.table != state.corpus_file:
            state = state.change({"view.study": dataset_file.usual_study(screen.model)})
        return dataset_file.preview(screen.host, screen.visitor, state)
    return None


def questions(screen: Screen, about: str, table: data.Preview | None) -> Node | None:
    """The questions that fit this model and this table. One about an example is asked from that example's row."""
    chosen = screen.view.study

    def is_listed(name: str) -> bool:
        is_for_the_table = STUDIES[name].about != "example" and dataset_file.is_offered(name, screen.model, table)
        return (STUDIES[name].about == "parts") == (about == "parts") and (name == chosen or is_for_the_table)

    buttons = [
        button(screen.say(f"study.{name}"), ChooseQuestion(study=name), f"#study-{name}", aria_pressed=name == chosen)
        for name in filter(is_listed, table_studies())
    ]
    title = screen.say(f"questions.{about}")
    group = el(".segments", buttons, role="group", aria_label=title)
    return el(f".questions#about-{about}", el("span.muted", title), group) if buttons else None


def finished_result(screen: Screen) -> Job | None:
    """The open question's result, if it has one to show. None is shown while a training table is being asked for."""
    job = history.shown(screen, screen.view.study)
    if job is None or job.active or job.result is None or job.status == "failed":
        return None
    return job if screen.state.table or job.id == screen.state.results.shown else None


def result(screen: Screen, job: Job, is_listed: bool) -> list[Node | None]:
    drawer = Drawer(screen, job, history.heads_knocked_out(screen, job))
    report = result_list.report_button(screen) if job.is_in_history and not is_listed else None
    heading = jobs.heading(screen, job, drawer.heads_knocked_out is not None, report)
    chosen = screen.state.studies[job.slot]
    blocks = screen.once("blocks", lambda: [comparison(screen, job), *job.result.blocks(screen.language, chosen)])
    return [heading, *map(drawer.block, blocks), *own_panel(screen, job)]


def comparison(screen: Screen, job: Job) -> Card | None:
    """This result beside the one that the visitor compares it with."""
    if not (other := history.compared_with(screen, job)):
        return None
    first, second = (screen.say("results.name", number=each.number) for each in (job, other))
    blocks = side_by_side(job.result, other.result, (first, second), screen.language)
    title = screen.say("results.comparison", first=first, second=second)
    return Card(title, blocks, screen.say("results.comparison.read", second=second), id="comparison")


def own_panel(screen: Screen, job: Job) -> list[Node | None]:
    return PANELS[job.slot](screen, job) if job.slot in PANELS and job.is_in_history else []


def what_does_not_apply(screen: Screen) -> str | None:
    request = screen.request
    is_painted = len(request.interventions) > len(request.interventions.for_any_text)
    return f" {screen.say('study.one_sentence')}" if is_painted or request.pad_to else None
