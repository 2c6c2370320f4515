"""The open lesson: one step, what it asks, and its response to what the reader did."""

import re
from typing import Any

from markdown_it.tree import SyntaxTreeNode

from encoder import Trace
from encoder.service.lessons import Lesson, LessonStep, settings_of
from encoder.ui.events.controls import Set, set_view
from encoder.ui.events.course import OpenStep, SolveStep
from encoder.ui.panels import jobs
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el
from encoder.ui.screen import POLL_SECONDS, Screen

TAGS = ("p", "ul", "ol", "li", "strong", "em", "blockquote", "h3")
BLANK = re.compile(r"\{(answer|probability|tokens|accuracy)\}")


def draw(screen: Screen, trace: Trace | None, can_fold: bool) -> Node | None:
    lesson = screen.lesson
    step = screen.step
    if lesson is None or step is None:
        return None
    index = min(screen.view.step, len(lesson.steps) - 1)
    blanks = live_values(screen, trace)
    asking = choices(screen, step, blanks) if step.choices else task(screen, step, index, blanks)
    close = button("×", set_view(lesson=""), ".quiet#close-lesson", aria_label=screen.say("lessons.close"))
    return el(
        "aside.card#lesson",
        el(".heading", el("p.muted", f"{lesson.title} · {index + 1} / {len(lesson.steps)}"), close),
        el("h2", step.title),
        el(".prose", rendered(step.body, blanks)),
        asking,
        el(".row.navigation", folding_switch(screen, step, can_fold), navigation(screen, lesson, index)),
        aria_label=lesson.title,
        data_step=f"{screen.language} {screen.view.lesson} {index} {screen.state.unfolded}",
    )


def folding_switch(screen: Screen, step: LessonStep, can_fold: bool) -> Node | None:
    """Where the page stays whole, a narrow screen has a link to what the step looks at instead."""
    if can_fold:
        unfolded = screen.state.unfolded
        words = screen.say("lessons.fold" if unfolded else "lessons.unfold")
        return button(words, Set(values={"unfolded": not unfolded}), ".link#unfold")
    if not step.look_at:
        return None
    return button(screen.say("lessons.show"), Set(values={}), ".link#show-me", data_reveals=step.look_at[0])


def choices(screen: Screen, step: LessonStep, blanks: dict[str, str]) -> list[Node]:
    chosen = screen.view.choice
    buttons = [
        button(rendered([each.words], blanks), set_view(choice=index), aria_pressed=index == chosen)
        for index, each in enumerate(step.choices)
    ]
    if chosen is None or chosen >= len(step.choices):
        return [el(".choices", buttons), response("")]
    choice = step.choices[chosen]
    verdict = "right" if choice.is_right else "wrong"
    mark = el("span.verdict", "✓" if choice.is_right else "✗", role="img", aria_label=screen.say(f"lessons.{verdict}"))
    words = rendered(choice.response, blanks) or [screen.say(f"lessons.{verdict}")]
    return [el(".choices", buttons), response(verdict, mark, el(".prose", words))]


def task(screen: Screen, step: LessonStep, index: int, blanks: dict[str, str]) -> list[Node | None]:
    if not (step.goal or step.job):
        return []
    for name in ("layer", "head", "token"):
        if f"view.{name}" in step.goal:
            screen.follows.add(name)
    if {"view.key", "view.mean"} & step.goal.keys():
        screen.follows.add("head")  # choosing a head resets these
    status = job_status(screen, step) if step.is_reached(screen.state) else ""
    if status == "done":
        mark = el("span.verdict", "✓", role="img", aria_label=screen.say("lessons.done"))
        words = rendered(step.response, blanks) or [screen.say("lessons.done")]
        if has_strayed(screen, step):
            words.append(el("p.muted", screen.say("lessons.differs")))
        return [None, response("right", mark, el(".prose", words))]
    if status:
        screen.poll = POLL_SECONDS
        return [None, response("", el("p.muted", screen.say("lessons.running")))]
    help_ = el(".row", button(screen.say("lessons.solve"), SolveStep(), "#solve"))
    if not has_strayed(screen, step) and not has_missed(screen, step):
        return [help_, response("")]
    again = button(
        screen.say("lessons.again"), OpenStep(lesson=screen.view.lesson, step=index, afresh=True), ".link#again"
    )
    return [help_, response("wrong", el("p", screen.say("lessons.not_yet"), " ", again))]


def job_status(screen: Screen, step: LessonStep) -> str:
    """`"done"`, or `"running"`, if the step's job was started on the settings that the page now has."""
    if not step.job:
        return "done"
    job = screen.job(screen.state.run if step.job == "train" else step.job)
    if job is None or not (job.about == screen.state.recipe() if step.job == "train" else jobs.is_current(screen, job)):
        return ""
    return "running" if job.active else "done" if job.status == "done" else ""


def has_strayed(screen: Screen, step: LessonStep) -> bool:
    """Whether the run differs from the step's in a way that the step did not ask for."""
    now, start = (settings_of(each.request) for each in (screen.state, step.page))
    return any(now[path] != start[path] for path in start if f"request.{path}" not in step.goal)


def has_missed(screen: Screen, step: LessonStep) -> bool:
    """Whether the right control was changed, but to another value."""
    now, start, end = map(settings_of, (screen.state, step.page, step.ending))
    return any(
        now[path] not in (start[path], end[path]) and not is_on_the_way(screen, path, start[path], now[path], end[path])
        for path in step.goal
    )


def is_on_the_way(screen: Screen, path: str, *values: Any) -> bool:
    """A slider passes through the numbers between."""
    if path != "request.layers":
        return False
    start, now, end = (each or screen.model.config.layers for each in values)
    return min(start, end) <= now <= max(start, end)


def response(verdict: str, *content: Node) -> Node:
    return el("#response", *content, role="status", data_verdict=verdict)


def navigation(screen: Screen, lesson: Lesson, index: int) -> list[Node | bool]:
    name = screen.view.lesson
    names = list(screen.host.lessons(screen.language))
    if index + 1 < len(lesson.steps):
        onward = button(screen.say("lessons.next_step"), OpenStep(lesson=name, step=index + 1), ".primary#next-step")
    elif name != names[-1]:
        onward = button(screen.say("lessons.next"), OpenStep(lesson=names[names.index(name) + 1]), ".primary#next-step")
    else:
        onward = button(screen.say("lessons.finish"), set_view(lesson=""), ".primary#next-step")
    back = index > 0 and button(screen.say("lessons.back"), OpenStep(lesson=name, step=index - 1), "#last-step")
    return [back, onward]


def live_values(screen: Screen, trace: Trace | None) -> dict[str, str]:
    values = {"answer": screen.say("lessons.no_answer"), "probability": "0"}
    if trace:
        values["tokens"] = str(len(trace.tokens))
        for best in trace.predictions()[:1]:
            values |= {"answer": best.labels[0], "probability": f"{best.values[0]:.3f}"}
    if (job := screen.job(screen.state.run)) and job.result:
        values["accuracy"] = f"{job.result.accuracy:.1%}"
    return values


def rendered(nodes: list[SyntaxTreeNode], blanks: dict[str, str]) -> list[Any]:
    """Markdown as elements of a few harmless kinds. All else is kept as its text."""
    parts: list[Any] = []
    for node in nodes:
        inner = rendered(node.children, blanks)
        if node.type == "text":
            parts.append(BLANK.sub(lambda blank: blanks.get(blank[1], "…"), node.content))
        elif node.type in ("softbreak", "hardbreak"):
            parts.append("\n" if node.type == "softbreak" else el("br"))
        elif node.tag == "code":
            parts.append(el("code" if node.type == "code_inline" else "pre", node.content))
        elif node.type == "link" and re.match(r"https?://", address := str(node.attrs["href"])):
            parts.append(el("a", inner, href=address, target="_blank", rel="noopener noreferrer"))
        elif node.tag in TAGS:
            parts.append(el(node.tag, inner))
        else:
            parts += inner
    return parts
