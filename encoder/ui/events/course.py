"""Events of a lesson, and the switch of language, which an open lesson follows."""

from dataclasses import replace
from typing import Literal

from encoder.errors import one_of, whole_number
from encoder.service.host import Host
from encoder.service.state import Index
from encoder.ui.events.controls import opening
from encoder.ui.events.event import Changes, Context, Event
from encoder.ui.events.jobs import Start
from encoder.ui.state import Course, PageState


def with_progress(host: Host, state: PageState) -> PageState:
    """Notes where the reader is, and what they have answered or done there."""
    view, course = state.view, state.course
    if not (lesson := host.lessons(state.language).get(view.lesson) if view.lesson else None):
        return state.change({"course.lesson": ""}) if course.lesson else state
    index = min(view.step, len(lesson.steps) - 1)
    step = lesson.steps[index]
    key = f"{view.lesson} {index}"
    is_done = view.choice is not None if step.choices else step.is_reached(state)
    answers = {each: answer for each, answer in course.answers.items() if each != key}
    if is_done and (step.choices or step.goal):
        answers[key] = view.choice if step.choices else None
    ends_it = is_done and index == len(lesson.steps) - 1
    finished = sorted({*course.finished, view.lesson}) if ends_it else course.finished
    return state.change({"course": Course(lesson=view.lesson, step=index, finished=finished, answers=answers)})


class OpenStep(Event):
    do: Literal["lesson"] = "lesson"
    lesson: str
    step: Index = 0
    afresh: bool = False

    def changes(self, context: Context) -> Changes:
        lessons = context.host.lessons(context.state.language)
        steps = lessons[one_of("lesson", self.lesson, lessons)].steps
        step = steps[whole_number("step", self.step, 0, len(steps) - 1)]
        page = step.page
        answers = context.state.course.answers
        if (key := f"{self.lesson} {self.step}") in answers and not self.afresh:  # as the reader left it
            page = step.ending.change({"view.choice": answers[key]})
        page = page.change({"view.lesson": self.lesson, "view.step": self.step})
        return (opening(page) if page.view.tab == "corpus" else dict(page)) | {
            "dropped": "",
            "panel": "",
            "unfolded": False,
        }


class SolveStep(Event):
    do: Literal["solve"] = "solve"

    def changes(self, context: Context) -> Changes:
        if not (step := context.screen.step):
            return {}
        if not step.job:
            return step.goal
        solved = replace(context, state=context.state.change(step.goal))
        return step.goal | Start.parse({"job": step.job}).changes(solved)


class SetLanguage(Event):
    do: Literal["language"] = "language"
    language: Literal["en", "zh"]

    def changes(self, context: Context) -> Changes:
        view = context.state.view
        chosen: Changes = {"language": self.language, "dropped": ""}
        before, after = (
            context.host.lessons(each).get(view.lesson) for each in (context.state.language, self.language)
        )
        if after is None:
            return chosen | {"view.lesson": ""}
        if after is before:
            return chosen
        reopen = OpenStep(lesson=view.lesson, step=min(view.step, len(after.steps) - 1))
        return chosen | reopen.changes(replace(context, state=context.state.change(chosen)))
