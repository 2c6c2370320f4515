"""The training rows behind one answer. The table that is chosen above is the training table."""

from functools import partial

from encoder import Blame, analysis, views
from encoder.service.jobs import Job
from encoder.ui.events.causes import BackToExamples
from encoder.ui.events.datasets import OpenExample
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el, notice
from encoder.ui.screen import Screen
from encoder.ui.tabs.dataset.pieces import with_buttons

LISTED_ROWS = 10


def above_the_button(screen: Screen) -> Node | None:
    is_the_evaluated_one = screen.state.listing.table == screen.state.corpus_file
    return notice(screen.say("blame.choose")) if is_the_evaluated_one else None


def controls(screen: Screen) -> Node | None:
    way_back = button(screen.say("blame.back"), BackToExamples(), ".link#back-to-examples")
    return way_back if screen.state.listing.table else None


def draw(screen: Screen, job: Job) -> list[Node | None]:
    result: Blame = job.result
    lists = screen.once("blame", lambda: {"gradient": result.rows, "state": result.similar_rows})
    return [
        el("p#blamed-answer", el("b", screen.say("blame.answer", **result.summary()))),
        *(rows_card(screen, result, name, rows[:LISTED_ROWS]) for name, rows in lists.items()),
        parts.chart(screen, "training-rows", partial(views.blame, result, language=screen.language), job.started),
    ]


def rows_card(screen: Screen, result: Blame, name: str, rows: list[analysis.TrainingRow]) -> Node:
    title = screen.say(f"blame.{name}")
    cells = views.dataset_tables.blame_table(rows, result.scoring, screen.language)
    events = [OpenExample(row=each.row, study="blame") for each in rows]
    listed = with_buttons(title, cells, events, column=1, marks=".whole")
    return card(title, el("p.muted", screen.say(f"blame.{name}.read")), listed, marks=f"#blame-{name}")
