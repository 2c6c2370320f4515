"""From one sentence to many: choose the data, and then a question.

Each study of a table has a module of its name here. Its `draw` shows the result. It may also have `controls` beside
its button, more of them `above_the_button`, and `still_holds` for a result that a change of the page does not outdate.
"""

from importlib import import_module

from encoder import STUDIES, InputError, data
from encoder.service.state import TABLE_STUDIES
from encoder.ui import dataset_file
from encoder.ui.events.causes import BackToExamples
from encoder.ui.events.controls import Bind, set_view
from encoder.ui.events.event import Event
from encoder.ui.events.jobs import Start
from encoder.ui.panels import jobs
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, checkbox, el, field, notice
from encoder.ui.screen import Screen
from encoder.ui.study_inputs import call_of
from encoder.ui.tabs.dataset import source

PANELS = {name: import_module(f"{__name__}.{name}") for name in TABLE_STUDIES}


def draw(screen: Screen) -> list[Node | None]:
    study = screen.view.study
    panel = PANELS[study]
    readout = screen.model.readout
    found = None
    try:
        table = source.preview(screen, found := dataset_file.preview(screen.host, screen.visitor, screen.state))
        screen.studies[study] = call_of(screen, study)  # until there is a result, the script shows how to get one
    except InputError as error:
        table = notice(screen.state.explain(error), "error")
    cut = checkbox(screen.say("study.truncate"), Bind(field="source.cut"), screen.state.source.cut, "#truncate")
    settings = STUDIES[study].settings
    can_be_cut = "truncate" in settings and not ("labels" in settings and readout.labels_each_token)
    prompt = el(
        "input#class-prompt",
        type="text",
        dir="auto",
        on=Bind(field="view.class_prompt"),
        value=screen.view.class_prompt,
    )
    controls = el(
        ".row",
        jobs.controls(screen, screen.job(study), screen.say(f"study.{study}.start"), Start(job=study)),
        hasattr(panel, "controls") and panel.controls(screen),
        can_be_cut and not screen.is_of_picture and cut,
        "prompts" in settings and screen.model.takes_prompts and field(screen.say("class_prompt"), prompt),
    )
    return [
        el("section.card#data", source.controls(screen), table),
        el("#studies", [questions(screen, about, found) for about in ("data", "parts")]),
        el("p.muted", screen.say(f"study.{study}.about"), what_does_not_apply(screen)),
        panel.above_the_button(screen) if hasattr(panel, "above_the_button") else None,
        controls,
        el(f".stack#{study}-result", parts.attempt(screen, lambda: result(screen))),
    ]


def questions(screen: Screen, about: str, table: data.Preview | None) -> Node | None:
    """Those that fit this model and this table. One about an example is asked from that example, and not from here."""
    chosen = screen.view.study

    def is_listed(name: str) -> bool:
        is_for_the_table = STUDIES[name].about != "example" and dataset_file.is_offered(name, screen.model, table)
        return (STUDIES[name].about == "parts") == (about == "parts") and (name == chosen or is_for_the_table)

    def asking(name: str) -> Event:
        is_way_back = name == "evaluate" and STUDIES[chosen].about == "example"
        return BackToExamples() if is_way_back else set_view(study=name)

    buttons = [
        button(screen.say(f"study.{name}"), asking(name), f"#study-{name}", aria_pressed=name == chosen)
        for name in filter(is_listed, TABLE_STUDIES)
    ]
    title = screen.say(f"questions.{about}")
    group = el(".segments", buttons, role="group", aria_label=title)
    return el(f".questions#about-{about}", el("span.muted", title), group) if buttons else None


def result(screen: Screen) -> list[Node | None]:
    job = screen.job(screen.view.study)
    if job is None or job.active or job.result is None or job.status == "failed":
        return []
    panel = PANELS[job.slot]
    heading = jobs.heading(screen, job, hasattr(panel, "still_holds") and panel.still_holds(screen, job))
    return [heading, *(panel.draw(screen, job) if job.result.basis.measured else [])]


def what_does_not_apply(screen: Screen) -> str | None:
    request = screen.request
    is_painted = len(request.interventions) > len(request.interventions.for_any_text)
    return f" {screen.say('study.one_sentence')}" if is_painted or request.pad_to else None
