"""The bar at the top of the page, and the open lesson."""

from encoder.catalogue import say
from encoder.service.host import Host
from encoder.ui.lessons import LESSONS, SUBJECTS, lessons_for
from encoder.ui.screen import PageState
from encoder.ui.tree import Node, button, el, select


def header(host: Host, state: PageState) -> Node:
    language = state.language
    titles = {
        name: f"{n}. {say(f'lesson.{name}', language)}" for n, name in enumerate(lessons_for(host.models.offered), 1)
    }
    other = "zh" if language == "en" else "en"
    return el(
        "header",
        el(".brand", el("h1", "Encoder Explorer"), el("p", say("tagline", language))),
        select(
            say("lessons", language),
            {"do": "lesson"},
            state.view.lesson if state.view.lesson in titles else "",
            {"": say("lessons.choose", language)} | titles,
            "#lessons",
        ),
        button(say("language", other), {"do": "bind", "field": "language", "value": other}, "#language", lang=other),
        button("◐", {"do": "theme"}, "#theme", aria_label=say("theme", language)),
    )


def lesson(host: Host, state: PageState) -> Node | None:
    name = state.view.lesson
    language = state.language
    if name not in LESSONS:
        return None
    offered = lessons_for(host.models.offered)
    following = offered[offered.index(name) + 1 :] if name in offered else []
    return el(
        "section.card#lesson",
        el("h2", say(f"lesson.{name}", language)),
        el("p", say(f"lesson.{name}.text", language)),
        el(
            ".row",
            button(say("lessons.show", language), {"do": "scroll", "to": SUBJECTS[name]}, ".primary#show-me"),
            button(say("lessons.next", language), {"do": "lesson", "value": following[0]}) if following else None,
            button(say("lessons.close", language), {"do": "lesson", "value": ""}),
        ),
    )
