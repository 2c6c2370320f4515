"""The words that the model leans on. Each leads to its rows, and to the scores without it."""

from functools import partial

from encoder import Words, views
from encoder.service.jobs import Job
from encoder.ui.events.causes import StressWord
from encoder.ui.events.controls import Bind, Set, set_view
from encoder.ui.events.datasets import OpenExample
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el, select
from encoder.ui.screen import Screen
from encoder.ui.tabs.dataset.listing import page_of
from encoder.ui.tabs.dataset.pieces import with_buttons

MOST_BUTTONS = 6  # for labels; any more go in a menu
LISTED_WORDS = 12


def draw(screen: Screen, job: Job) -> list[Node | None]:
    result: Words = job.result
    index = min(screen.view.label, len(result.labels) - 1)
    label = result.labels[index]
    top = screen.once(("words", label), lambda: result.top(label, LISTED_WORDS))
    texts = [each.text for each in top]
    chosen = screen.view.word if screen.view.word in result.tallies else None
    listed = with_buttons(
        screen.say("words.list"),
        views.dataset_tables.words_table(top, screen.language),
        [Set(values={"view.word": text[:300], "listing.page": 0}) for text in texts],
        marked=texts.index(chosen) if chosen in texts else None,
        marks=".whole",
        attributes={"data_reveals": "word-rows"},
    )
    build = partial(views.words, result, label, language=screen.language)
    found = el(
        ".grid",
        parts.chart(screen, "words", build, (job.started, label)),
        card(screen.say("words.list"), el("p.muted", screen.say("words.list.read")), listed, marks="#word-list"),
    )
    return [
        label_choice(screen, result, index),
        found if top else el("p.muted", screen.say("words.none", label=label)),
        rows_of(screen, result, chosen) if chosen else None,
    ]


def label_choice(screen: Screen, result: Words, chosen: int) -> Node:
    if len(result.labels) > MOST_BUTTONS:
        menu = select(screen.say("words.for"), Bind(field="view.label"), chosen, dict(enumerate(result.labels)))
        return el(".row#word-label", menu)
    choices = [
        button(label, set_view(label=index), f"#word-label-{index}", aria_pressed=index == chosen)
        for index, label in enumerate(result.labels)
    ]
    return el(".segments.named#word-label", el("span.muted", screen.say("words.for")), choices)


def rows_of(screen: Screen, result: Words, word: str) -> Node:
    cases = result.rows(word)
    shown, pages = page_of(screen, cases)
    title = screen.say("words.rows", word=word, count=len(cases))
    tests = [button(screen.say(f"words.{how}"), StressWord(how=how), f"#word-{how}") for how in ("remove", "add")]
    return card(
        title,
        el(".row", tests),
        with_buttons(
            title,
            views.dataset_tables.cases_table(shown, result.scoring, screen.language),
            [OpenExample(row=each.row, study="words") for each in shown],
            column=1,
            marks=".whole",
        ),
        pages,
        marks="#word-rows",
    )
