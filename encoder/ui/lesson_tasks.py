"""Judges whether the reader has done what the open step of a lesson asks."""

from dataclasses import replace
from typing import Any, Literal

from encoder import Config, InputError, Interventions, Recipe, Steer
from encoder.service.lessons import LessonStep, is_same, settings_of
from encoder.service.state import Shared
from encoder.ui.events.course import set_up
from encoder.ui.panels import jobs
from encoder.ui.screen import Screen

# "missed" means that the reader has changed something else than the step asks for, and "open" that they have not.
Verdict = Literal["open", "missed", "running", "done"]
FILLED_IN_BY_THE_PAGE = ("request.picture", "request.prompts")  # where the step leaves them blank


def verdict_on(screen: Screen, step: LessonStep) -> Verdict:
    """A task is done on the step's own model, text and settings. After that, the reader may vary those."""
    state = screen.state
    may_vary = step.key(screen.view.lesson) in state.course.answers
    strayed = [path for path in other_changes(screen, step) if not step.any_change or path == "request.model"]
    if not step.keeps_selection(state) or (strayed and not may_vary):
        return "missed"
    if not step.is_reached(state):
        return "missed" if strayed or has_missed(screen, step) else "open"
    if not step.job:
        return "done"
    job = screen.job(state.run if step.job == "train" else step.job)
    if job is None or not is_job_of(screen, step) or not (job.active or job.status == "done"):
        return "open"
    if not (may_vary or is_job_as_asked(screen, step)):
        return "missed"
    return "running" if job.active else "done"


def is_job_of(screen: Screen, step: LessonStep) -> bool:
    """Whether the latest job of the step's kind was started on the settings that this screen has."""
    if step.job == "train":
        return (job := screen.job(screen.state.run)) is not None and job.about == screen.state.recipe()
    return (job := screen.job(step.job)) is not None and jobs.is_current(screen, job)


def is_job_as_asked(screen: Screen, step: LessonStep) -> bool:
    """Whether that job has the step's table and settings, and the reader's own values for the goal."""
    now = screen.state.by_path()
    asked = screen.state.change(set_up(step.page)).change({path: now[path] for path in step.goal})
    asked = asked.change({path: now[path] for path in left_to_the_page(step)})
    return is_job_of(Screen.of(screen.host, screen.visitor, asked, screen.model), step)


def left_to_the_page(step: LessonStep) -> list[str]:
    start = step.page.by_path()
    return [path for path in FILLED_IN_BY_THE_PAGE if not start[path]]


def other_changes(screen: Screen, step: LessonStep) -> list[str]:
    """The paths of the run's settings that differ from the step's, though its goal does not name them."""
    now, start = (in_effect(screen, step, each) for each in (screen.state, step.page))
    free = {*step.goal, *left_to_the_page(step)}
    return [path for path in start if path.startswith("request.") and path not in free and now[path] != start[path]]


def in_effect(screen: Screen, step: LessonStep, state: Shared) -> dict[str, Any]:
    """The settings with their defaults spelled out, since a control that was moved and put back has changed nothing."""
    usual = Recipe.config if step.page.view.tab == "train" else Config()
    spelled = {
        f"request.architecture.{name}": getattr(usual, name)
        for name, each in state.request.architecture
        if each is None
    }
    return settings_of(state) | spelled | {"request.layers": state.request.layers or screen.model.config.layers}


def has_missed(screen: Screen, step: LessonStep) -> bool:
    """Whether the right control was changed, but to another value. A slider may pass through the numbers between."""
    now, start, end = (in_effect(screen, step, each) for each in (screen.state, step.page, step.ending))

    def is_on_the_way(path: str) -> bool:
        if path in ("request.layers", "request.architecture.layers", "view.depth") and None not in (
            start[path],
            now[path],
            end[path],
        ):
            return min(start[path], end[path]) <= now[path] <= max(start[path], end[path])
        if path == "request.interventions" and is_steering_towards(now[path], end[path]):
            return True
        return is_same(path, now[path], start[path]) or is_same(path, now[path], end[path])

    return not all(map(is_on_the_way, step.goal))


def is_steering_towards(items: Interventions, goal: Interventions) -> bool:
    """Whether these are the goal's steering, but not as far."""
    return len(items) == len(goal) and all(
        isinstance(item, Steer)
        and isinstance(end, Steer)
        and replace(item, by=end.by) == end
        and 0 < item.by * end.by <= end.by**2
        for item, end in zip(items, goal, strict=True)
    )


def caveat(screen: Screen, step: LessonStep) -> str:
    """The key of a note, if the numbers in a done step's response may not be those on the page."""
    if other_changes(screen, step) or (step.job and not is_job_as_asked(screen, step)):
        return "lessons.differs"
    if "request.text" in step.goal and not step.any_change:
        try:
            typed, asked = (screen.model.plan(each.request.text).tokens for each in (screen.state, step.ending))
        except InputError:  # the page says why
            return ""
        return "lessons.other_tokens" if typed != asked else ""
    return ""
