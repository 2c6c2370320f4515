"""How well the model searches: the scores, the worst queries, and what one of them retrieved and missed."""

from functools import partial

from encoder import Retrieval, analysis, views
from encoder.service.jobs import Job
from encoder.ui.events.causes import OpenQuery
from encoder.ui.events.controls import Set
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el
from encoder.ui.screen import Screen
from encoder.ui.tabs.dataset import listing, pieces

LISTED_DOCUMENTS = 10


def above_the_button(screen: Screen) -> Node:
    return el(
        ".row",
        pieces.model_box(screen, "reranker", "retrieve.reranker"),
        pieces.model_box(screen, "against", "evaluate.against"),
    )


def with_numbers_ready(result: Retrieval) -> Retrieval:
    result.summary()
    return result


def draw(screen: Screen, job: Job) -> list[Node | None]:
    result = screen.once("retrieval", lambda: with_numbers_ready(job.result))
    chosen = next((each for each in result.queries if each.row == screen.state.listing.query), result.worst_first[0])
    build = partial(views.queries, result, language=screen.language)
    return [
        card(
            screen.say("retrieve.scores", count=result.count),
            el(".scores", pieces.score_tiles(screen, result)),
            marks="#scores",
        ),
        queries(screen, result, chosen),
        documents(screen, chosen),
        parts.chart(screen, "query-scores", build, job.started, ".short"),
    ]


def queries(screen: Screen, result: Retrieval, chosen: analysis.Query) -> Node:
    shown, pages = listing.page_of(screen, result.worst_first)
    title = screen.say("retrieve.queries")
    listed = pieces.with_buttons(
        title,
        views.dataset_tables.queries_table(shown, result, screen.language),
        [Set(values={"listing.query": each.row}) for each in shown],
        column=1,
        marked=next((index for index, each in enumerate(shown) if each is chosen), None),
        marks=".whole",
        attributes={"data_reveals": "query"},
    )
    return card(title, el("p.muted", screen.say("retrieve.queries.read")), listed, pages, marks="#queries")


def documents(screen: Screen, query: analysis.Query) -> Node:
    def side(name: str, found: list[analysis.Document]) -> Node:
        title = screen.say(f"retrieve.{name}")
        cells = views.dataset_tables.documents_table(found[:LISTED_DOCUMENTS], screen.language)
        events = [OpenQuery(row=query.row, document=each.id) if each.text else None for each in found]
        listed = pieces.with_buttons(title, cells, events, column=1, marks=".long")
        return el(f".stack.tight#{name}", el("h3", f"{title} ({len(found)})"), bool(found) and listed)

    return card(
        views.dataset_tables.shortened(query.text),
        el(
            ".row",
            button(screen.say("retrieve.open"), OpenQuery(row=query.row), "#open-query"),
            el("span.muted", screen.say("retrieve.open.read")),
        ),
        el(".grid", side("retrieved", query.retrieved), side("missed", query.missed)),
        marks="#query",
    )
