"""How many answers flip under changes that should not matter, and which."""

from functools import partial

from encoder import Stress, analysis, views
from encoder.service.jobs import Job
from encoder.ui.events.controls import Bind, Set
from encoder.ui.events.datasets import OpenExample
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, checkbox, el, field, table
from encoder.ui.screen import Screen
from encoder.ui.tabs.dataset.listing import page_of
from encoder.ui.tabs.dataset.pieces import with_buttons


def above_the_button(screen: Screen) -> Node:
    view = screen.view
    ticks = [
        checkbox(screen.say(f"change.{name}"), Bind(field=f"view.{name}"), getattr(view, name), f"#change-{name}")
        for name in ("typos", "case", "punctuation", "names")
    ]
    boxes = [
        field(
            screen.say(f"stress.{name}"),
            el(
                f"input#change-{name}",
                type="text",
                dir="auto",
                on=Bind(field=f"view.{name}"),
                value=getattr(view, name),
            ),
            ".grow",
        )
        for name in ("add", "remove")
    ]
    return el(".row#changes", ticks, el(".row#change-texts", boxes))


def with_numbers_ready(result: Stress) -> Stress:
    result.summary()
    return result


def draw(screen: Screen, job: Job) -> list[Node | None]:
    result = screen.once("stress", lambda: with_numbers_ready(job.result))
    tests = list(result.tests.values())
    most_flips = max(range(len(tests)), key=lambda index: len(tests[index].flips))
    chosen = screen.state.listing.test
    index = most_flips if chosen is None or chosen >= len(tests) else chosen
    title = screen.say("stress.list")
    listed = with_buttons(
        title,
        views.dataset_tables.stress_table(result, screen.language),
        [Set(values={"listing.test": at, "listing.page": 0}) if test.count else None for at, test in enumerate(tests)],
        marked=index,
        attributes={"data_reveals": "flips"},
    )
    build = partial(views.stress, result, language=screen.language)
    return [
        card(title, el("p.muted", screen.say("stress.list.read")), listed, marks="#stress-list"),
        flips(screen, tests[index], index),
        parts.chart(screen, "stress", build, job.started, ".short") if any(test.count for test in tests) else None,
    ]


def flips(screen: Screen, test: analysis.StressTest, index: int) -> Node:
    tables = views.dataset_tables
    title = screen.say("stress.examples", change=views.change_name(test.name, screen.language))

    def marked(before: str, after: str) -> Node:
        return el(
            "span", [text if how == "same" else el(how, text) for how, text in tables.edits(before, after)], dir="auto"
        )

    shown, pages = page_of(screen, test.flips)
    rows = [
        [
            now.row,
            button(
                [marked(old, new) for old, new in ((then.text, now.text), (then.pair, now.pair)) if old and new],
                OpenExample(row=now.row, study="stress", test=index),
                ".example",
            ),
            tables.answer(test.scoring, then, then.predicted, screen.language, now.predicted),
            tables.answer(test.scoring, now, now.predicted, screen.language, then.predicted),
        ]
        for then, now in shown
    ]
    header = tables.header(screen.language, "listing.row", "listing.text.column", "stress.before", "stress.now")
    return card(
        title,
        el("p#flip-summary", test.describe(screen.language)),
        bool(rows) and el("p.muted", screen.say("stress.examples.read")),
        bool(rows) and table(title, header, rows, marks=".results.prose-cells.whole"),
        bool(rows) and pages,
        marks="#flips",
    )
