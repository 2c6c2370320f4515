"""Watch the tutorial's encoder learn."""

from functools import partial
from pathlib import Path

from encoder import Recipe, TrainingRun, views
from encoder.service.jobs import Job
from encoder.ui.events.controls import Bind, SetNumber
from encoder.ui.events.in_browser import Download
from encoder.ui.events.jobs import OpenTrained, Start, Upload
from encoder.ui.panels import architecture, jobs
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el, field, select, slider, upload
from encoder.ui.screen import Screen

SHOWN_RUNS = 6


def shown_runs(screen: Screen) -> dict[str, Job]:
    """The visitor's runs. A lesson's step that asks for one shows only its own, which is what its words are about."""
    runs = screen.host.runs(screen.visitor)
    if screen.step and screen.step.job == "train" and not screen.state.unfolded:
        return {name: job for name, job in runs.items() if name == screen.state.run}
    return runs


def chosen_run(screen: Screen) -> str:
    runs = [name for name, job in shown_runs(screen).items() if job.result]
    return screen.state.run if screen.state.run in runs else next(reversed(runs), "")


def titles(screen: Screen, runs: dict[str, Job]) -> dict[str, str]:
    """Each run by its task, and by what differs from the usual."""
    found = {}
    for count, (name, job) in enumerate(runs.items(), 1):
        recipe = job.about
        changed = architecture.in_brief(screen, recipe.config, Recipe.config)
        if recipe.mask != "full":
            changed.append(recipe.mask)
        if recipe.seed != 0:
            changed.append(f"seed={recipe.seed}")
        found[name] = " · ".join([f"{count}. {screen.say(f'task.{recipe.task}')}", *changed])
    return found


def own_models(screen: Screen) -> dict[str, str]:
    """The visitor's uploaded and trained models, each with its title."""
    runs = screen.host.runs(screen.visitor)
    uploaded = screen.say("model.uploaded")
    opened = {name: f"{uploaded} {name.partition(' ')[2]}" for name in screen.host.opened(screen.visitor)}
    finished = [name for name, job in runs.items() if job.result and not job.active]
    return opened | {name: title for name, title in titles(screen, runs).items() if name in finished}


def draw(screen: Screen) -> list[Node | bool]:
    view = screen.view
    runs = shown_runs(screen)
    name = chosen_run(screen)
    latest = next((job for job in runs.values() if job.active), runs.get(screen.state.run))
    set_steps = SetNumber(
        field="view.steps", label=screen.say("train.steps"), low=1, high=screen.host.limits.training_steps
    )
    file = screen.state.training_file
    text = el(
        "textarea#training-text",
        rows=5,
        dir="auto",
        on=Bind(field="training_text"),
        value=screen.state.training_text,
        placeholder=screen.say("train.text.file" if file else "train.text.hint", file=Path(file).name),
    )
    return [
        el("p.muted", screen.say("train.about")),
        el(
            ".row",
            select(
                screen.say("task"),
                Bind(field="view.task"),
                view.task,
                {task: screen.say(f"task.{task}") for task in Recipe.TASKS},
                "#task",
            ),
            parts.number(screen, set_steps, view.steps, "#steps", placeholder=Recipe.TASKS[view.task]),
            jobs.controls(screen, latest, screen.say("train.start"), Start(job="train")),
            upload(screen.say("train.upload"), Upload(kind="model"), ".zip", "#model-upload"),
        ),
        view.task == "words"
        and el(
            ".row",
            field(screen.say("train.text"), text, ".grow"),
            upload(screen.say("train.text.upload"), Upload(kind="training"), ".txt", "#text-upload"),
        ),
        architecture.draw_for_training(screen),
        *(results(screen, runs, name) if name else []),
    ]


def results(screen: Screen, runs: dict[str, Job], name: str) -> list[Node]:
    names = titles(screen, screen.host.runs(screen.visitor))
    language = screen.language
    started = [each for each, job in runs.items() if job.result]
    compared = {names[each]: runs[each].result for each in started if each == name or each in started[-SHOWN_RUNS:]}
    run: TrainingRun = runs[name].result
    last = len(run.snapshots) - 1
    index = last if screen.state.snapshot is None else min(screen.state.snapshot, last)
    taken = run.snapshots[index]
    pick = parts.pick_head(taken.attention.shape)
    screen.follows |= {"layer", "head"}  # of this encoder, which need not be the map's
    layer = min(screen.view.layer, pick["rows"] - 1)
    head = min(screen.view.head, pick["columns"] - 1)
    finished = not runs[name].active
    basis = screen.say("basis", facts=names[name])
    basis_of_all = screen.say("basis", facts="; ".join(compared))
    return [
        el(
            ".row#run",
            select(screen.say("train.run"), Bind(field="run"), name, {each: names[each] for each in started}, "#runs"),
            el("b#accuracy", screen.say("train.result", accuracy=run.accuracy, steps=run.steps)),
            runs[name].status == "stopped" and el("b.flag", screen.say("job.partial")),
            finished and button(screen.say("train.open"), OpenTrained(name=name), ".primary#open-model"),
            finished and button(screen.say("download.model"), Download(kind="model"), "#download-model"),
        ),
        el(
            ".grid",
            [
                parts.chart(
                    screen,
                    f"{measure}-curves",
                    partial(views.curves, compared, measure, language=language),
                    None,
                    ".short",
                    basis=basis_of_all,
                )
                for measure in ("accuracy", "loss")
            ],
            by_length(screen, compared, basis_of_all),
            el(
                ".wide",
                slider(
                    screen.say("train.snapshot"),
                    Bind(field="snapshot"),
                    index,
                    0,
                    last,
                    "#snapshot",
                    screen.say("train.result", accuracy=taken.accuracy, steps=taken.step),
                ),
            ),
            parts.chart(
                screen,
                "snapshot-heads",
                lambda: views.snapshot(run, index, language=language),
                (name, index),
                pick=pick,
                basis=basis,
            ),
            parts.chart(
                screen,
                "snapshot-head",
                lambda: views.snapshot(run, index, (layer, head), language=language),
                (name, index, layer, head),
                basis=basis,
            ),
        ),
    ]


def by_length(screen: Screen, runs: dict[str, TrainingRun], basis: str) -> Node:
    if not any(run.by_length for run in runs.values()):
        return el("p.muted.wide#length-awaited", screen.say("train.lengths.awaited"))
    build = partial(views.by_length, runs, language=screen.language)
    return parts.chart(screen, "length-curves", build, None, ".short.wide", basis=basis)
