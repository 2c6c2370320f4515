"""Watch the tutorial's encoder learn."""

from functools import partial
from pathlib import Path

from encoder import Recipe, TrainingRun, views
from encoder.service.jobs import Job
from encoder.ui.screen import Screen
from encoder.ui.tree import Node, bind, button, el, field, number, select, slider, upload

SHOWN_RUNS = 6


def chosen_run(screen: Screen) -> str:
    runs = [name for name, job in screen.host.runs(screen.visitor).items() if job.result]
    return screen.state.run if screen.state.run in runs else next(reversed(runs), "")


def titles(screen: Screen, runs: dict[str, Job]) -> dict[str, str]:
    """Each run by its task, and by what differs from the usual."""
    found = {}
    for count, (name, job) in enumerate(runs.items(), 1):
        recipe = job.about
        changed = [
            f"{key}={value}" for key, value in vars(recipe.config).items() if value != getattr(Recipe.config, key)
        ]
        if recipe.mask != "full":
            changed.append(recipe.mask)
        if recipe.seed != 0:
            changed.append(f"seed={recipe.seed}")
        found[name] = " · ".join([f"{count}. {screen.say(f'task.{recipe.task}')}", *changed])
    return found


def draw(screen: Screen) -> list[Node | bool]:
    view = screen.view
    runs = screen.host.runs(screen.visitor)
    name = chosen_run(screen)
    latest = next((job for job in runs.values() if job.active), runs.get(screen.state.run))
    usual = Recipe.TASKS[view.task]
    file = screen.state.training_file
    text = el(
        "textarea#training-text",
        rows=5,
        dir="auto",
        on=bind("training_text"),
        value=screen.state.training_text,
        placeholder=screen.say("train.text.file" if file else "train.text.hint", file=Path(file).name),
    )
    return [
        el("p.muted", screen.say("train.about")),
        el(
            ".row",
            select(
                screen.say("task"),
                bind("view.task"),
                view.task,
                {task: screen.say(f"task.{task}") for task in Recipe.TASKS},
                "#task",
            ),
            number(
                screen.say("train.steps"),
                bind("view.steps"),
                view.steps,
                1,
                screen.host.limits.training_steps,
                "#steps",
                placeholder=usual,
            ),
            screen.job_controls(latest, screen.say("train.start"), {"do": "train"}, "train-job"),
            upload(screen.say("train.upload"), {"do": "model_file"}, ".zip", "#model-upload"),
        ),
        view.task == "words"
        and el(
            ".row",
            field(screen.say("train.text"), text, ".grow"),
            upload(screen.say("train.text.upload"), {"do": "training_file"}, ".txt", "#text-upload"),
        ),
        *(results(screen, runs, name) if name else []),
    ]


def results(screen: Screen, runs: dict[str, Job], name: str) -> list[Node]:
    names = titles(screen, runs)
    language = screen.language
    started = [each for each, job in runs.items() if job.result]
    compared = {names[each]: runs[each].result for each in started if each == name or each in started[-SHOWN_RUNS:]}
    run: TrainingRun = runs[name].result
    last = len(run.snapshots) - 1
    index = last if screen.state.snapshot is None else min(screen.state.snapshot, last)
    taken = run.snapshots[index]
    pick = screen.pick_head(shape=taken.attention.shape[:2])
    head, layer = pick["at"]
    finished = not runs[name].active
    return [
        el(
            ".row#run",
            select(screen.say("train.run"), bind("run"), name, {each: names[each] for each in started}, "#runs"),
            el("b#accuracy", screen.say("train.result", accuracy=run.accuracy, steps=run.steps)),
            finished and button(screen.say("train.open"), {"do": "open_trained", "name": name}, ".primary#open-model"),
            finished and button(screen.say("download.model"), {"do": "download", "kind": "model"}, "#download-model"),
        ),
        el(
            ".grid",
            [
                screen.chart(
                    f"{measure}-curves", partial(views.curves, compared, measure, language=language), None, ".short"
                )
                for measure in ("accuracy", "loss")
            ],
            el(
                ".wide",
                slider(
                    screen.say("train.snapshot"),
                    bind("snapshot"),
                    index,
                    0,
                    last,
                    "#snapshot",
                    screen.say("train.result", accuracy=taken.accuracy, steps=taken.step),
                ),
            ),
            screen.chart(
                "snapshot-heads", lambda: views.snapshot(run, index, language=language), (name, index), pick=pick
            ),
            screen.chart(
                "snapshot-head",
                lambda: views.snapshot(run, index, (layer, head), language=language),
                (name, index, layer, head),
            ),
        ),
    ]
