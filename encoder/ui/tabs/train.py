"""Watch the tutorial's encoder learn."""

from functools import partial
from pathlib import Path

from encoder import views
from encoder.service.jobs import Job
from encoder.training.loop import DEFAULT_STEPS, SMALL, TrainingRun
from encoder.ui.scene import Scene
from encoder.ui.tree import Node, bind, button, el, field, number, select, slider, upload

SHOWN_RUNS = 6


def chosen_run(scene: Scene) -> str:
    runs = [name for name, job in scene.host.runs(scene.visitor).items() if job.result]
    return scene.state.run if scene.state.run in runs else next(reversed(runs), "")


def titles(scene: Scene, runs: dict[str, Job]) -> dict[str, str]:
    """Each run by its task, and by what differs from the usual."""
    found = {}
    for count, (name, job) in enumerate(runs.items(), 1):
        recipe = job.about
        changed = [f"{key}={value}" for key, value in vars(recipe.config).items() if value != getattr(SMALL, key)]
        changed += [recipe.mask] * (recipe.mask != "full") + [f"seed={recipe.seed}"] * (recipe.seed != 0)
        found[name] = " · ".join([f"{count}. {scene.say(f'task.{recipe.task}')}", *changed])
    return found


def draw(scene: Scene) -> list[Node | bool]:
    view, runs, name = scene.view, scene.host.runs(scene.visitor), chosen_run(scene)
    latest = next((job for job in runs.values() if job.active), runs.get(scene.state.run))
    usual, file = DEFAULT_STEPS[view.task], scene.state.training_file
    text = el(
        "textarea#training-text",
        rows=5,
        dir="auto",
        on=bind("training_text"),
        value=scene.state.training_text,
        placeholder=scene.say("train.text.file" if file else "train.text.hint", file=Path(file).name),
    )
    return [
        el("p.muted", scene.say("train.about")),
        el(
            ".row",
            select(
                scene.say("task"),
                bind("view.task"),
                view.task,
                {task: scene.say(f"task.{task}") for task in DEFAULT_STEPS},
                "#task",
            ),
            number(
                scene.say("train.steps"),
                bind("view.steps"),
                view.steps,
                1,
                scene.host.limits.training_steps,
                "#steps",
                placeholder=usual,
            ),
            scene.job_controls(latest, scene.say("train.start"), {"do": "train"}, "train-job"),
            upload(scene.say("train.upload"), {"do": "model_file"}, ".zip", "#model-upload"),
        ),
        view.task == "words"
        and el(
            ".row",
            field(scene.say("train.text"), text, ".grow"),
            upload(scene.say("train.text.upload"), {"do": "training_file"}, ".txt", "#text-upload"),
        ),
        *(results(scene, runs, name) if name else []),
    ]


def results(scene: Scene, runs: dict[str, Job], name: str) -> list[Node]:
    names, language = titles(scene, runs), scene.language
    started = [each for each, job in runs.items() if job.result]
    compared = {names[each]: runs[each].result for each in started if each == name or each in started[-SHOWN_RUNS:]}
    run: TrainingRun = runs[name].result
    last = len(run.snapshots) - 1
    index = last if scene.state.snapshot is None else min(scene.state.snapshot, last)
    taken = run.snapshots[index]
    pick = scene.pick_head(shape=taken.attention.shape[:2])
    head, layer = pick["at"]
    finished = not runs[name].active
    return [
        el(
            ".row#run",
            select(scene.say("train.run"), bind("run"), name, {each: names[each] for each in started}, "#runs"),
            el("b#accuracy", scene.say("train.result", accuracy=run.accuracy, steps=run.steps)),
            finished and button(scene.say("train.open"), {"do": "open_trained", "name": name}, ".primary#open-model"),
            finished and button(scene.say("download.model"), {"do": "download", "kind": "model"}, "#download-model"),
        ),
        el(
            ".grid",
            [
                scene.chart(
                    f"{measure}-curves", partial(views.curves, compared, measure, language=language), None, ".short"
                )
                for measure in ("accuracy", "loss")
            ],
            el(
                ".wide",
                slider(
                    scene.say("train.snapshot"),
                    bind("snapshot"),
                    index,
                    0,
                    last,
                    "#snapshot",
                    scene.say("train.result", accuracy=taken.accuracy, steps=taken.step),
                ),
            ),
            scene.chart(
                "snapshot-heads", lambda: views.snapshot(run, index, language=language), (name, index), pick=pick
            ),
            scene.chart(
                "snapshot-head",
                lambda: views.snapshot(run, index, (layer, head), language=language),
                (name, index, layer, head),
            ),
        ),
    ]
